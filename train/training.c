/* Setting a training up. train/training_loop.c runs it. */
#include "train/training_state.h"

#include "base/options.h"
#include "base/pulse.h"
#include "train/budget.h"
#include "train/learning.h"

const lk_option lk_training_options[] = {
    {"minibatch", LK_OPTION_ANY, NULL, "the sequences of a step, over all workers"},
    {"minibatch_unit", LK_OPTION_WORD, "null", "what it counts; by default sequences",
     "sequences tokens"},
    {"epochs", LK_OPTION_WHOLE, "null", "passes over the data"},
    {"steps", LK_OPTION_WHOLE, "null", "minibatches"},
    {"on_non_finite", LK_OPTION_WORD, "stop", "for a loss or gradient that is not finite",
     "stop skip"},
    {"max_skips", LK_OPTION_COUNT, "100", "so many skipped steps in a row end the training"},
    {"time_limit", LK_OPTION_DURATION, "null", "each start stops within it, with a checkpoint"},
    LK_RECOMPUTE_OPTION,
    {0},
};

const lk_option lk_checkpoint_options[] = {
    {"every", LK_OPTION_DURATION, "60s", "a time, or a number of steps"},
    {"keep", LK_OPTION_COUNT, "2", "how many of the newest stay"},
    {"fingerprints", LK_OPTION_BOOL, "false",
     "notes a hash of every tensor at every step, for verify"},
    {0},
};

static const char POSITION[] = "progress/position";

lk_status lk_training_check(lk_attr *settings)
{
    LK_TRY(lk_options_check(settings, lk_training_options, "training"));
    return lk_schedule_check(settings, "minibatch", LK_OPTION_COUNT, "training");
}

lk_status lk_checkpoint_check(lk_attr *settings)
{
    LK_TRY(lk_options_check(settings, lk_checkpoint_options, "checkpoint"));
    const lk_attr *every = lk_attr_get(settings, "every");
    if (every->kind != LK_ATTR_REAL)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, every->place,
                      "'every' is %s, but must be a whole number of steps, or a time such as 90s",
                      lk_attr_phrase(every).text);
}

static lk_status compile(lk_training *s)
{
    const lk_training_desc *desc = &s->desc;
    const lk_stepper_desc common = {
        .transport = desc->transport,
        .replica = &s->replica,
        .objective = desc->objective,
        .minibatch = lk_timetable_usual_minibatch(desc->training),
        .distributed = desc->distributed,
    };
    lk_stepper_desc trainer = common, evaluator = common;
    if (desc->train) {
        trainer.data = desc->train;
        trainer.minibatch = desc->timetable->dealer.batching;
        trainer.learner = desc->learner;
        trainer.host = desc->host;
        trainer.accounts = &s->accounts;
        trainer.recompute = lk_attr_get(desc->training, "recompute");
        trainer.skip_non_finite = lk_text_is(desc->training, "on_non_finite", "skip");
        LK_TRY(lk_learner_check_rules(desc->host, desc->learner));
        LK_TRY(lk_learning_compile(&trainer, desc->log, &s->trainer));
    } else {
        LK_TRY(lk_replica_lay_out(&s->replica, desc->objective->loss->graph, NULL));
    }
    if ((evaluator.data = desc->validation_data))
        LK_TRY(lk_stepper_create(&evaluator, &s->validator));
    return (evaluator.data = desc->test) ? lk_stepper_create(&evaluator, &s->tester) : LK_OK;
}

/* The trainer and the validator are gone before the tester allocates. */
static lk_status check_budget(lk_training *s)
{
    lk_memory_need need = s->trainer ? lk_stepper_need(s->trainer) : (lk_memory_need){0};
    lk_memory_need test = s->tester ? lk_stepper_need(s->tester) : (lk_memory_need){0};
    if (s->validator)
        need.samples = lk_size_add(need.samples, lk_stepper_need(s->validator).samples);
    if (lk_size_add(test.learning, test.samples) > lk_size_add(need.learning, need.samples))
        need = test;
    s->memory = (lk_memory_plan){s->replica.bytes, lk_budget_available(s->desc.transport), need};
    return lk_budget_check(s->desc.transport, s->replica.bytes, need,
                           lk_place_of(s->desc.training, "minibatch"));
}

static lk_status register_progress(lk_registry *registry, const char *name, lk_dtype dtype,
                                   void *values, size_t bytes)
{
    lk_shape shape = {1, {(int64_t)bytes / lk_dtype_size(dtype)}};
    return lk_registry_add_shared(registry, name, dtype, &shape, NULL, values);
}

lk_status lk_position_register(lk_position *at, lk_registry *registry)
{
    return register_progress(registry, POSITION, LK_INT64, at, sizeof *at);
}

static lk_status allocate(lk_training *s)
{
    lk_progress *p = &s->progress;
    LK_TRY(lk_replica_register(&s->replica, &s->registry));
    LK_TRY(lk_position_register(&p->at, &s->registry));
    LK_TRY(register_progress(&s->registry, "progress/epoch_totals", LK_FLOAT64, &p->epoch,
                             sizeof p->epoch));
    LK_TRY(register_progress(&s->registry, "progress/finished", LK_INT64, &p->finished,
                             sizeof p->finished));
    s->validation = (lk_validation){s->desc.validation, s->desc.objective, &s->replica};
    LK_TRY(lk_validation_open(&s->validation, &s->registry));
    if (s->validator)
        LK_TRY(lk_stepper_allocate(s->validator, NULL));
    return s->trainer ? lk_stepper_allocate(s->trainer, &s->registry) : LK_OK;
}

lk_status lk_training_create(const lk_training_desc *desc, lk_training **out)
{
    lk_comm *comm = desc->transport->comm;
    lk_status status = LK_NEW(*out, 1);
    lk_training *s = *out;
    if (status != LK_OK)
        return lk_comm_agree(comm, status);
    *s = (lk_training){.desc = *desc, .comm = comm, .replica.keeps_values = desc->keeps_values};
    s->accounts = (lk_accounts){{desc->transport->device}, desc->profile};
    desc->transport->watch = &s->accounts.watch;
    lk_phase outer = lk_phase_begin("compiling");
    status = compile(s);
    status = lk_comm_agree(comm, status == LK_OK ? check_budget(s) : status);
    if (status == LK_OK)
        status = lk_comm_agree(comm, lk_replica_load(&s->replica, desc->transport->device));
    if (status == LK_OK && s->trainer)
        status = lk_stepper_share(s->trainer);
    if (status == LK_OK)
        status = lk_comm_agree(comm, allocate(s));
    lk_phase_end(outer);
    return status;
}

void lk_training_destroy(lk_training *s)
{
    if (!s)
        return;
    lk_stepper_destroy(s->trainer);
    lk_stepper_destroy(s->validator);
    lk_stepper_destroy(s->tester);
    s->desc.transport->watch = NULL;
    lk_stopwatch_free(&s->accounts.watch);
    lk_validation_free(&s->validation);
    lk_registry_free(&s->registry);
    lk_replica_free(&s->replica);
    free(s);
}

bool lk_training_is_over(const lk_training *s)
{
    return lk_timetable_is_over(s->desc.timetable, &s->progress.at) || s->progress.finished ||
           lk_validation_gives_up(&s->validation);
}

lk_status lk_training_resume(lk_training *s)
{
    if (s->desc.checkpoints.comm)
        LK_TRY(lk_checkpoint_restore(&s->desc.checkpoints, &s->registry));
    return lk_timetable_resume(s->desc.timetable, s->desc.training, &s->progress.at);
}

lk_status lk_training_stored_position(const lk_tensor_file *file, lk_position *at)
{
    const lk_tensor *tensor;
    LK_TRY(
        lk_safetensors_find(file, POSITION, LK_INT64, &(lk_shape){1, {sizeof *at / 8}}, &tensor));
    memcpy(at, tensor->data, sizeof *at);
    return LK_OK;
}

lk_status lk_training_store(lk_training *s)
{
    return lk_replica_store(&s->replica);
}

lk_memory_plan lk_training_memory(const lk_training *s)
{
    return s->memory;
}

const lk_replica *lk_training_replica(const lk_training *s)
{
    return &s->replica;
}

const lk_progress *lk_training_progress(const lk_training *s)
{
    return &s->progress;
}

const lk_validation *lk_training_validation(const lk_training *s)
{
    return &s->validation;
}

lk_throughput lk_training_throughput(const lk_training *s)
{
    return s->throughput;
}

lk_accounts *lk_training_accounts(lk_training *s)
{
    return &s->accounts;
}

const lk_registry *lk_training_registry(const lk_training *s)
{
    return &s->registry;
}

size_t lk_training_buckets(const lk_training *s)
{
    return lk_stepper_buckets(s->trainer);
}

int64_t lk_training_gradient_bytes(const lk_training *s)
{
    return lk_flat_bytes(&s->replica.flat);
}
