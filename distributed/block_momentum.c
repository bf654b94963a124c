/* Workers train alone for a block of steps. Then their changes G are added up and filtered:
 *
 *     S = momentum * S + (1 - momentum) * rate * G
 *     start = start - S, and with Nesterov's look-ahead also - momentum * S
 *
 * and all go on from the new start. The replica's parameters are only a view for evaluation, which
 * training never reads: so looking at the model inside a block changes nothing that follows. */
#include "device/bound_map.h"
#include "distributed/locals.h"
#include "distributed/merger.h"

typedef struct filter {
    double momentum, gain;
    bool nesterov;
} filter;

typedef struct block_momentum {
    lk_crew crew;
    lk_locals locals;
    size_t bucket_count;
    int64_t block, warm_start;
    int64_t steps_done; /* of the present block */
    bool warm, ends_epoch;

    void *view, *start, *velocity;
    void **seen;      /* averaging: the samples of each turn's worker in this block, */
    double *all_seen; /* and of all workers */
    lk_merger *exact, *coded;
    lk_exchange *to_idle;
    lk_program count, take_changes, preview, end_block;
} block_momentum;

static const lk_option options[] = {
    {"block", LK_OPTION_COUNT, "16", "how many steps the workers train alone"},
    {"block_momentum", LK_OPTION_FRACTION, "null", "by default 1 - 1 / workers"},
    {"block_rate", LK_OPTION_POSITIVE, "null", "of the summed changes; by default 1"},
    {"nesterov", LK_OPTION_BOOL, "null", "whether a block starts with a look ahead; by default on"},
    {"averaging", LK_OPTION_BOOL, "false", "instead of those three: the mean model, by samples"},
    {"reset_learner", LK_OPTION_BOOL, "true", "whether each block starts with a fresh learner"},
    {"bits", LK_OPTION_COUNT, "null", "of each value of the changes: 1, 2, 4 or 8"},
    {"warm_start", LK_OPTION_WHOLE, "0", "how many steps first take the exact sum"},
    {0},
};

static lk_status check(const lk_attr *distributed)
{
    static const char *const of_filter[] = {"block_momentum", "block_rate", "nesterov"};
    for (size_t i = 0; lk_get_int(distributed, "averaging") && i < LK_COUNT(of_filter); i++)
        if (lk_attr_get(distributed, of_filter[i]))
            return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(distributed, of_filter[i]),
                              "'%s' has no meaning with 'averaging'; remove one of the two",
                              of_filter[i]);
    return LK_OK;
}

/* A short block takes the same filter as a whole one. */
static filter filter_of(const lk_attr *distributed)
{
    if (lk_get_int(distributed, "averaging"))
        return (filter){0, 1, false};
    const lk_attr *given = lk_attr_get(distributed, "block_momentum");
    const lk_attr *rate = lk_attr_get(distributed, "block_rate");
    const lk_attr *nesterov = lk_attr_get(distributed, "nesterov");
    double momentum = given ? given->real : 1 - 1 / (double)lk_get_int(distributed, "workers");
    return (filter){momentum, (1 - momentum) * (rate ? rate->real : 1),
                    !nesterov || nesterov->integer};
}

static bool needs_exact(const lk_attr *distributed)
{
    return lk_get_int(distributed, "warm_start") || !lk_get_int(distributed, "bits");
}

static lk_strategy_need need(const lk_strategy_desc *desc)
{
    const lk_comm *comm = desc->transport->comm;
    const lk_attr *distributed = desc->distributed;
    double learner_states = lk_learner_state_count(desc->learner);
    int64_t workers = lk_get_int(distributed, "workers");
    bool coded = lk_get_int(distributed, "bits");
    double held = 2 + (double)lk_turns(comm, workers) * (2 + learner_states);
    held += coded ? lk_coded_merger_copies(comm, distributed) : 0;
    held += needs_exact(distributed) ? lk_sum_copies(comm, workers) : 0;
    return (lk_strategy_need){held, 2 + coded + (double)workers * (1 + coded + learner_states)};
}

static lk_status keep_whole(block_momentum *self, const char *kind, void **values)
{
    lk_crew *crew = &self->crew;
    const lk_flat *flat = crew->flat;
    LK_TRY(lk_crew_allocate(crew, flat->dtype, flat->count, values));
    for (size_t i = 0; i < flat->tensors.count; i++) {
        lk_range range = flat->tensors.items[i].range;
        lk_state *state;
        LK_TRY(lk_crew_register_tensor(crew, kind, &flat->tensors.items[i], &state));
        state->shared = true;
        LK_TRY(LK_PUSH(state->pieces, (lk_piece){0, lk_range_size(range),
                                                 lk_element(*values, flat->dtype, range.first)}));
    }
    return LK_OK;
}

/* Adds `samples` to `seen` at each accepted step, and clears it at a block's end. */
static lk_status plan_tally(block_momentum *self, const lk_strategy_desc *desc, double *seen,
                            double *samples)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    int before = lk_bound_load(&bound, LK_FLOAT64, seen);
    lk_map_store(&bound.map, 0, LK_MAP(&bound.map, ADD, before, lk_bound_scalar(&bound, samples)));
    LK_TRY(lk_program_add_bound(&self->count, &bound, desc->scalars.accepted));
    return lk_program_add_zero(&self->end_block, LK_FLOAT64, 1, seen, desc->running);
}

static lk_status plan_averaging(block_momentum *self, const lk_strategy_desc *desc)
{
    lk_crew *crew = &self->crew;
    LK_TRY(lk_crew_allocate_each(crew, LK_FLOAT64, 1, &self->seen));
    LK_TRY(lk_crew_allocate(crew, LK_FLOAT64, 1, &self->all_seen));
    LK_TRY(lk_crew_register(crew, "", "samples", LK_FLOAT64, (lk_range){0, 1}, self->seen));
    LK_TRY(lk_registry_add_shared(crew->registry, "strategy/samples", LK_FLOAT64,
                                  &(lk_shape){1, {1}}, crew->device, self->all_seen));
    for (int64_t turn = 0; turn < crew->turns; turn++)
        LK_TRY(plan_tally(self, desc, self->seen[turn], self->locals.samples[turn]));
    return plan_tally(self, desc, self->all_seen, desc->scalars.samples);
}

/* A change takes the place of the worker's gradient. */
static lk_status plan_change(block_momentum *self, int64_t turn)
{
    lk_dtype dtype = self->crew.flat->dtype;
    lk_bound_map bound;
    lk_bound_map_init(&bound, dtype, self->crew.flat->count);
    lk_map *map = &bound.map;
    int start = lk_bound_load(&bound, dtype, self->start);
    void *own = lk_crew_is_idle(&self->crew) ? self->start : self->locals.parameters[turn];
    int change = LK_MAP(map, SUBTRACT, start, lk_bound_load(&bound, dtype, own));
    if (self->seen) {
        int seen = lk_bound_scalar(&bound, self->seen[turn]);
        int share = LK_MAP(map, DIVIDE, seen, lk_bound_scalar(&bound, self->all_seen));
        change = LK_MAP(map, MULTIPLY, change, LK_MAP(map, IF_POSITIVE, seen, share));
    }
    lk_map_store(map, lk_bound_dense(&bound, dtype, self->locals.gradients[turn]), change);
    return lk_program_add_bound(&self->take_changes, &bound, NULL);
}

/* It always writes the view, and the state only if the block `ends`. */
static lk_status plan_filter(block_momentum *self, filter f, bool ends, double *guard)
{
    lk_dtype dtype = self->crew.flat->dtype;
    lk_bound_map bound;
    lk_bound_map_init(&bound, dtype, self->crew.flat->count);
    lk_map *map = &bound.map;
    int start_at = lk_bound_dense(&bound, dtype, self->start), start = lk_map_load(map, start_at);
    int changes = lk_bound_load(&bound, dtype, self->locals.gradients[0]);
    int move = LK_MAP(map, MULTIPLY, changes, lk_map_constant(map, f.gain));
    if (self->velocity) {
        int velocity_at = lk_bound_dense(&bound, dtype, self->velocity);
        int momentum = lk_map_constant(map, f.momentum);
        move = LK_MAP(map, MULTIPLY_ADD, lk_map_load(map, velocity_at), momentum, move);
        if (ends)
            lk_map_store(map, velocity_at, move);
        if (f.nesterov)
            move = LK_MAP(map, MULTIPLY_ADD, move, momentum, move);
    }
    int next = LK_MAP(map, SUBTRACT, start, move);
    lk_map_store(map, lk_bound_dense(&bound, dtype, self->view), next);
    if (ends)
        lk_map_store(map, start_at, next);
    return lk_program_add_bound(ends ? &self->end_block : &self->preview, &bound, guard);
}

/* During a warm start, ranks without workers have no learner to follow the others with. */
static lk_status connect_idle_ranks(block_momentum *self)
{
    const lk_crew *crew = &self->crew;
    const lk_comm *comm = crew->transport->comm;
    int64_t bytes = crew->flat->count * lk_dtype_size(crew->flat->dtype);
    LK_LIST(lk_transfer) transfers = {0};
    lk_status status = LK_OK;
    for (int64_t idle = crew->workers; status == LK_OK && idle < lk_comm_size(comm); idle++) {
        int64_t source = idle % crew->workers, rank = lk_comm_rank(comm);
        if (rank == idle || rank == source)
            status = LK_PUSH(transfers, (lk_transfer){(int)(idle + source - rank), rank == idle,
                                                      self->start, bytes});
    }
    if (status == LK_OK)
        status = lk_exchange_create(
            crew->transport,
            &(lk_exchange_desc){"the new parameters", transfers.items, transfers.count},
            &self->to_idle);
    free(transfers.items);
    return status;
}

static lk_status create_mergers(block_momentum *self, const lk_strategy_desc *desc)
{
    lk_merger_desc merger = {
        .crew = &self->crew,
        .distributed = desc->distributed,
        .what = "the workers' changes",
        .buckets = desc->buckets,
        .bucket_count = desc->bucket_count,
        .vectors = self->locals.gradients,
        .accepted = desc->running,
    };
    if (lk_get_int(desc->distributed, "bits")) {
        LK_TRY(lk_crew_allocate(&self->crew, LK_FLOAT64, 1, &merger.weight));
        LK_TRY(lk_device_write(self->crew.device, merger.weight, &(double){1}, sizeof(double)));
        LK_TRY(lk_coded_merger_create(&merger, &self->coded));
    }
    if (self->warm_start) {
        merger.non_finite = desc->non_finite;
        LK_TRY(connect_idle_ranks(self));
    }
    return needs_exact(desc->distributed) ? lk_exact_merger_create(&merger, &self->exact) : LK_OK;
}

static lk_status set_up(block_momentum *self, const lk_strategy_desc *desc)
{
    const lk_attr *settings = desc->distributed;
    filter f = filter_of(settings);
    LK_TRY(lk_registry_add_shared(desc->registry, "strategy/steps_in_block", LK_INT64,
                                  &(lk_shape){1, {1}}, NULL, &self->steps_done));
    LK_TRY(keep_whole(self, "start", &self->start));
    LK_TRY(lk_crew_copy(&self->crew, self->start, self->view, desc->flat->count));
    if (f.momentum > 0)
        LK_TRY(keep_whole(self, "velocity", &self->velocity));
    LK_TRY(lk_locals_create(&self->locals, &self->crew, desc));
    LK_TRY(create_mergers(self, desc));
    if (lk_get_int(settings, "averaging"))
        LK_TRY(plan_averaging(self, desc));
    for (int64_t turn = 0; turn < self->crew.turns; turn++)
        LK_TRY(plan_change(self, turn));
    LK_TRY(plan_filter(self, f, false, NULL));
    LK_TRY(plan_filter(self, f, true, desc->running));
    return lk_locals_plan_restart(&self->locals, &self->end_block, self->start,
                                  lk_get_int(settings, "reset_learner"), desc->running);
}

static lk_status create(const lk_strategy_desc *desc, lk_strategy **out)
{
    block_momentum *self;
    LK_TRY(LK_NEW(self, 1));
    *out = (lk_strategy *)self;
    self->crew = lk_crew_for(desc);
    self->bucket_count = desc->bucket_count;
    self->block = lk_get_int(desc->distributed, "block");
    self->warm_start = lk_get_int(desc->distributed, "warm_start");
    self->view = desc->parameters;
    self->count.device = self->take_changes.device = self->preview.device = self->end_block.device =
        self->crew.device;
    return set_up(self, desc);
}

static void destroy(lk_strategy *strategy)
{
    block_momentum *self = (block_momentum *)strategy;
    lk_program_free(&self->count);
    lk_program_free(&self->take_changes);
    lk_program_free(&self->preview);
    lk_program_free(&self->end_block);
    lk_exchange_destroy(self->to_idle);
    lk_merger_destroy(self->coded);
    lk_merger_destroy(self->exact);
    lk_locals_free(&self->locals);
    lk_crew_free(&self->crew);
    free(self);
}

static void begin(lk_strategy *strategy, int64_t step, bool ends_epoch)
{
    block_momentum *self = (block_momentum *)strategy;
    self->warm = step < self->warm_start;
    self->ends_epoch = ends_epoch;
}

static lk_turn turn_at(const lk_strategy *strategy, int64_t turn)
{
    const lk_locals *locals = &((const block_momentum *)strategy)->locals;
    return (lk_turn){locals->gradients[turn], locals->crew->flat->count, locals->parameters[turn],
                     locals->samples[turn]};
}

static lk_status ready(lk_strategy *strategy, int64_t turn, size_t bucket)
{
    block_momentum *self = (block_momentum *)strategy;
    return self->warm ? self->exact->ops->ready(self->exact, turn, bucket) : LK_OK;
}

static lk_status combine(lk_strategy *strategy)
{
    block_momentum *self = (block_momentum *)strategy;
    return self->warm ? self->exact->ops->finish(self->exact) : lk_locals_check(&self->locals);
}

/* All workers make the same update, so their learners are warm when they part. */
static lk_status apply_warm(block_momentum *self)
{
    const lk_crew *crew = &self->crew;
    LK_TRY(self->exact->ops->deliver(self->exact, true));
    LK_TRY(lk_locals_update_together(&self->locals));
    LK_TRY(lk_crew_copy(crew, self->start, self->locals.parameters[0], crew->flat->count));
    LK_TRY(lk_exchange_start(self->to_idle));
    LK_TRY(lk_exchange_finish(self->to_idle));
    return lk_crew_copy(crew, self->view, self->start, crew->flat->count);
}

static lk_status add_up_changes(block_momentum *self, bool counts)
{
    lk_merger *merger = self->coded ? self->coded : self->exact;
    LK_TRY(lk_program_run(&self->take_changes));
    for (int64_t turn = 0; turn < self->crew.turns; turn++)
        for (size_t bucket = 0; bucket < self->bucket_count; bucket++)
            LK_TRY(merger->ops->ready(merger, turn, bucket));
    LK_TRY(merger->ops->finish(merger));
    return merger->ops->deliver(merger, counts);
}

/* A skipped step still ends its block, or the steps before it might never reach the model. */
static lk_status apply(lk_strategy *strategy)
{
    block_momentum *self = (block_momentum *)strategy;
    if (self->warm)
        return apply_warm(self);
    LK_TRY(lk_program_run(&self->count));
    LK_TRY(lk_locals_update_alone(&self->locals));
    if (++self->steps_done < self->block && !self->ends_epoch)
        return LK_OK;
    self->steps_done = 0;
    LK_TRY(add_up_changes(self, true));
    return lk_program_run(&self->end_block);
}

static lk_status publish(lk_strategy *strategy)
{
    block_momentum *self = (block_momentum *)strategy;
    if (!self->steps_done)
        return LK_OK;
    LK_TRY(add_up_changes(self, false));
    return lk_program_run(&self->preview);
}

const lk_strategy_def lk_strategy_block_momentum = {
    .name = "block_momentum",
    .options = options,
    .check = check,
    .need = need,
    .create = create,
    .destroy = destroy,
    .begin = begin,
    .turn_at = turn_at,
    .ready = ready,
    .combine = combine,
    .apply = apply,
    .publish = publish,
};
