/* An evaluator adds up x - c and its square along the workers' tree, and each host adds up the
 * minibatches in order: so all get the same bits. c is the first minibatch's mean, which keeps a
 * large mean from drowning the variance. A statistic of another's result waits for a later pass. */
#include "train/precompute.h"

#include "base/pulse.h"
#include "graph/ops/state.h"
#include "graph/parameter.h"

#include <inttypes.h>

static const double LEAST_VARIANCE = 1e-10;

typedef struct statistic {
    const lk_node *node;
    int64_t size;
    void *value;  /* on the host, as the replica has it */
    double *sums; /* [2, size], and as much again for one minibatch's */
    double samples;
} statistic;

typedef struct pass {
    const lk_training_desc *desc;
    lk_replica *replica;
    LK_LIST(statistic) statistics;
    lk_objective objective;
    lk_stepper *evaluator;
} pass;

static lk_node *parameter_of(const lk_node *node, int role)
{
    return node->inputs[role]->node;
}

static lk_status count_uses(const lk_objective *objective, size_t **uses)
{
    lk_var roots[1 + LK_MAX_METRICS] = {objective->loss};
    memcpy(roots + 1, objective->metrics, objective->metric_count * sizeof(lk_var));
    return lk_graph_count_uses(objective->loss->graph, roots, 1 + objective->metric_count, uses);
}

static lk_status check_counted(const lk_node *node)
{
    double count;
    LK_TRY(lk_parameter_read(node->inputs[LK_STATISTIC_COUNT], &count, sizeof count));
    return count != 0 ? LK_OK
                      : lk_fail(LK_ERR_ARGUMENT,
                                "'%s' is computed from the training data, which a trainer does not "
                                "have; use a session, or write '%s' and '%s' first",
                                node->name, parameter_of(node, LK_STATISTIC_VALUE)->name,
                                parameter_of(node, LK_STATISTIC_COUNT)->name);
}

lk_status lk_check_precomputed(const lk_objective *objective)
{
    const lk_graph *graph = objective->loss->graph;
    size_t *uses;
    LK_TRY(count_uses(objective, &uses));
    lk_status status = LK_OK;
    for (size_t n = 0; status == LK_OK && n < graph->nodes.count; n++)
        if (lk_is_statistic(graph->nodes.items[n]) && lk_node_is_live(graph->nodes.items[n], uses))
            status = check_counted(graph->nodes.items[n]);
    free(uses);
    return status;
}

static lk_status take_up(pass *p, const lk_node *node)
{
    const lk_node *value = parameter_of(node, LK_STATISTIC_VALUE);
    if (lk_replica_trains(p->replica, value))
        return lk_fail(LK_ERR_ARGUMENT, "'%s' is computed from the data; give it trainable: false",
                       value->name);
    LK_TRY(LK_PUSH(p->statistics, (statistic){node, lk_shape_count(&node->outputs[0].type.shape)}));
    statistic *s = &p->statistics.items[p->statistics.count - 1];
    LK_TRY(LK_NEW(s->sums, 4 * s->size));
    if (!(s->value = lk_alloc((size_t)lk_parameter_bytes(value), 1)))
        return LK_ERR_NOMEM;
    p->objective.loss = lk_sums_around(node, p->objective.loss);
    LK_TRY(lk_var_status(p->objective.loss));
    return lk_device_read(p->replica->device, s->value, lk_replica_values(p->replica, value),
                          lk_parameter_bytes(value));
}

/* Takes up those that are missing, and that depend on none that is. `waits` is by node. */
static lk_status choose(pass *p, const size_t uses[], bool waits[], size_t nodes)
{
    for (size_t n = 0; n < nodes; n++) {
        const lk_node *node = p->replica->graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++)
            waits[n] = waits[n] || waits[node->inputs[i]->node->id];
        double count = 1;
        if (lk_is_statistic(node) && lk_node_is_live(node, uses))
            LK_TRY(lk_device_read(
                p->replica->device, &count,
                lk_replica_values(p->replica, parameter_of(node, LK_STATISTIC_COUNT)),
                sizeof count));
        if (count == 0 && !waits[n])
            LK_TRY(take_up(p, node));
        waits[n] = waits[n] || count == 0;
    }
    return LK_OK;
}

static lk_status plan_pass(pass *p)
{
    const lk_training_desc *desc = p->desc;
    size_t *uses, nodes = p->replica->graph->nodes.count;
    bool *waits;
    LK_TRY(count_uses(desc->objective, &uses));
    lk_status status = LK_NEW(waits, nodes);
    if (status == LK_OK)
        status = choose(p, uses, waits, nodes);
    free(waits);
    free(uses);
    if (status != LK_OK || !p->statistics.count)
        return status;
    lk_stepper_desc evaluator = {.transport = desc->transport,
                                 .replica = p->replica,
                                 .objective = &p->objective,
                                 .data = desc->train,
                                 .minibatch = lk_timetable_usual_minibatch(desc->training),
                                 .distributed = desc->distributed,
                                 .sums = true};
    return lk_stepper_create(&evaluator, &p->evaluator);
}

static lk_status add_minibatch(pass *p)
{
    const lk_totals *totals = lk_stepper_totals(p->evaluator);
    statistic *s = p->statistics.items;
    for (size_t i = 0; i < totals->plan->averages.count; i++) {
        const lk_plan_average *average = &totals->plan->averages.items[i];
        if (average->how.kind != LK_ON_THE_HOST)
            continue;
        int64_t count = 2 * s->size;
        double samples, *latest = s->sums + count;
        LK_TRY(lk_device_read(totals->device, latest, lk_totals_at(totals, average->weighted),
                              count * (int64_t)sizeof *latest));
        LK_TRY(lk_device_read(totals->device, &samples, lk_totals_at(totals, average->weight),
                              sizeof samples));
        for (int64_t k = 0; k < count; k++)
            s->sums[k] += latest[k];
        s++->samples += samples;
    }
    return LK_OK;
}

/* Collective. Adds up the minibatches that start before a place. */
static lk_status add_up(pass *p, int64_t end)
{
    for (int64_t done = 0; done < end;) {
        lk_minibatch next;
        LK_TRY(lk_stepper_minibatch_at(p->evaluator, done, &next));
        lk_scores scores;
        lk_votes votes = {.stop = atomic_load(p->desc->stop)};
        done = next.places.end;
        LK_TRY(lk_stepper_submit(p->evaluator, &(lk_submission){&next, .votes = votes}));
        LK_TRY(lk_stepper_collect(p->evaluator, &scores, &votes));
        if (votes.stop)
            return lk_fail(LK_INTERRUPTED,
                           "stopped before the first step; run the same command to begin again");
        lk_stepper_fail(p->evaluator, add_minibatch(p));
    }
    return lk_stepper_agree(p->evaluator);
}

static lk_status write_parameter(const pass *p, const statistic *s, int role, const void *values)
{
    const lk_node *parameter = parameter_of(s->node, role);
    return lk_device_write(p->replica->device, lk_replica_values(p->replica, parameter), values,
                           lk_parameter_bytes(parameter));
}

/* Makes the value the mean so far, or at last the statistic itself, and clears the sums. */
static lk_status settle(const pass *p, statistic *s, bool at_last)
{
    lk_dtype dtype = s->node->outputs[0].type.dtype;
    if (s->samples == 0)
        return at_last ? lk_fail(LK_ERR_ARGUMENT, "the training data have no sample for '%s'",
                                 s->node->name)
                       : LK_OK;
    for (int64_t i = 0; i < s->size; i++) {
        double gap = s->sums[i] / s->samples,
               variance = s->sums[s->size + i] / s->samples - gap * gap;
        if (!isfinite(variance))
            return lk_fail(LK_ERR_NON_FINITE,
                           "element %" PRId64 " of '%s' is not finite; check the data", i,
                           s->node->name);
        lk_value_set(s->value, dtype, i,
                     at_last && !lk_statistic_is_mean(s->node)
                         ? 1 / sqrt(fmax(variance, LEAST_VARIANCE))
                         : lk_value_get(s->value, dtype, i) + gap);
        s->sums[i] = s->sums[s->size + i] = 0;
    }
    if (at_last)
        LK_TRY(write_parameter(p, s, LK_STATISTIC_COUNT, &s->samples));
    s->samples = 0;
    return write_parameter(p, s, LK_STATISTIC_VALUE, s->value);
}

static lk_status run_pass(pass *p)
{
    lk_comm *comm = p->desc->transport->comm;
    const int64_t ends[] = {1, lk_dataset_count(p->desc->train)};
    LK_TRY(lk_comm_agree(comm, lk_stepper_allocate(p->evaluator, NULL)));
    lk_say(p->desc->log, "computing '%s'%s from the training data", p->statistics.items->node->name,
           p->statistics.count > 1 ? lk_phrase_of(" and %zu more", p->statistics.count - 1).text
                                   : "");
    for (size_t round = 0; round < LK_COUNT(ends); round++) {
        lk_status status = LK_OK;
        LK_TRY(add_up(p, ends[round]));
        for (size_t i = 0; status == LK_OK && i < p->statistics.count; i++)
            status = settle(p, &p->statistics.items[i], round > 0);
        LK_TRY(lk_comm_agree(comm, status));
    }
    return LK_OK;
}

lk_status lk_precompute(const lk_training_desc *desc, lk_replica *replica)
{
    lk_phase outer = lk_phase_begin("computing statistics of the data");
    lk_status status = LK_OK;
    for (bool again = true; again;) {
        pass p = {desc, replica};
        status = lk_comm_agree(desc->transport->comm, plan_pass(&p));
        if (status == LK_OK && p.evaluator)
            status = run_pass(&p);
        again = status == LK_OK && p.evaluator;
        lk_stepper_destroy(p.evaluator);
        for (size_t i = 0; i < p.statistics.count; i++) {
            free(p.statistics.items[i].sums);
            free(p.statistics.items[i].value);
        }
        free(p.statistics.items);
    }
    lk_phase_end(outer);
    return status;
}
