#include "train/learning.h"

#include "graph/op.h"
#include "graph/parameter.h"

static lk_status check_patterns(const lk_attr *learner, const lk_graph *graph, const lk_log *log)
{
    lk_flat trainable = {0};
    lk_status status = LK_OK;
    size_t frozen = 0;
    const char *example = NULL;
    for (size_t i = 0; status == LK_OK && i < graph->parameters.count; i++) {
        lk_var parameter = graph->parameters.items[i];
        const char *name = parameter->node->name;
        if (!lk_parameter_is_trainable(parameter->node))
            continue;
        status = lk_flat_add(&trainable, name, &parameter->type.shape);
        if (!lk_learner_covers(learner, name) && !frozen++)
            example = name;
    }
    if (status == LK_OK)
        status = lk_learner_check_patterns(learner, &trainable);
    if (status == LK_OK && frozen && frozen == trainable.tensors.count)
        status = lk_fail_at(LK_ERR_ARGUMENT, learner->place,
                            "no learner takes any parameter; check 'parameters' and 'except'");
    if (status == LK_OK && frozen)
        lk_say(log,
               "%zu of %zu tensors stay frozen, since no learner takes them; the first is '%s'",
               frozen, trainable.tensors.count, example);
    free(trainable.tensors.items);
    return status;
}

static lk_status check_learning(const lk_stepper_desc *desc, const lk_stepper *stepper,
                                const lk_log *log)
{
    const lk_replica *replica = desc->replica;
    size_t reached = 0, next = replica->trained.count;
    const char *missed = NULL;
    for (size_t i = 0; i < replica->graph->parameters.count; i++) {
        lk_var parameter = replica->graph->parameters.items[i];
        bool is_trained = next && replica->trained.items[next - 1] == parameter;
        if (is_trained && lk_stepper_reaches(stepper, --next))
            reached++;
        else if (!missed && lk_parameter_is_trainable(parameter->node) &&
                 lk_learner_covers(desc->learner, parameter->node->name))
            missed = parameter->node->name;
    }
    if (!reached)
        return lk_fail_at(LK_ERR_ARGUMENT, desc->objective->place,
                          "no gradient of the loss, %s, reaches a trainable parameter; check its "
                          "'in', and use an op such as cross_entropy_with_softmax or squared_error",
                          desc->objective->loss->node->op->name);
    if (missed)
        lk_say(log, "warning: no gradient of the loss reaches '%s'; check the loss's 'in'", missed);
    const lk_node *starved = lk_stepper_starved_statistic(stepper);
    if (starved)
        lk_say(log,
               "warning: a worker has one sample, too few for the batch statistics of '%s'; raise "
               "training.minibatch, or lower distributed.workers",
               starved->name);
    return LK_OK;
}

lk_status lk_learning_compile(const lk_stepper_desc *desc, const lk_log *log, lk_stepper **out)
{
    lk_var loss = desc->objective->loss;
    desc->host->seed = loss->graph->seed;
    desc->replica->learner = desc->learner;
    LK_TRY(check_patterns(desc->learner, loss->graph, log));
    LK_TRY(lk_replica_lay_out(desc->replica, loss->graph, loss));
    LK_TRY(lk_stepper_create(desc, out));
    return check_learning(desc, *out, log);
}
