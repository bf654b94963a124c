/* The public evaluator. */
#include "graph/parameter.h"
#include "job/step_rig.h"
#include "lockstep/trainer.h"

struct lk_evaluator {
    lk_step_rig steps;
    lk_scores total;
};

lk_status lk_evaluator_create(lk_comm *comm, lk_var loss, const lk_var metrics[],
                              size_t metric_count, const char *options, lk_evaluator **out)
{
    static const char *const keys[] = {"device", "exclude_gpus", "threads", "distributed", NULL};
    if (!comm || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_evaluator_create: comm or out is NULL");
    lk_evaluator *e;
    *out = NULL;
    if (LK_NEW(e, 1) != LK_OK)
        return lk_comm_agree(comm, LK_ERR_NOMEM);
    lk_given_desc desc = {"an evaluator", loss, metrics, metric_count, options, keys};
    lk_status status = lk_step_rig_open(&e->steps, comm, desc, NULL);
    if (status == LK_OK)
        *out = e;
    else
        lk_evaluator_destroy(e);
    return status;
}

void lk_evaluator_destroy(lk_evaluator *e)
{
    if (e)
        lk_step_rig_close(&e->steps);
    free(e);
}

lk_status lk_evaluator_step(lk_evaluator *e, const lk_var inputs[], const lk_value *const values[],
                            size_t count, const lk_report **report)
{
    if (report)
        *report = NULL;
    LK_TRY(lk_check_handle(e, __func__));
    lk_step_rig *r = &e->steps;
    lk_step_outcome result;
    LK_TRY(lk_step_rig_step(r, LK_OK, inputs, values, count, NULL, &result));
    lk_scores_add(&e->total, &result.scores);
    r->held.report.rate = NAN;
    if (report)
        *report =
            lk_report_fill(&r->held, LK_REPORT_TEST, &e->total, r->given.objective.metric_count);
    return LK_OK;
}

/* The graph may have gained parameters since, which the replica does not hold. */
static lk_status reload(const lk_step_rig *r)
{
    const lk_vars *parameters = &r->replica.graph->parameters;
    for (size_t i = 0; i < r->replica.parameter_count; i++) {
        const lk_node *node = parameters->items[i]->node;
        LK_TRY(lk_device_write(r->rig.device, lk_replica_values(&r->replica, node), node->values,
                               lk_parameter_bytes(node)));
    }
    return LK_OK;
}

lk_status lk_evaluator_reset(lk_evaluator *e)
{
    LK_TRY(lk_check_handle(e, __func__));
    e->total = (lk_scores){0};
    LK_TRY(lk_given_share_parameters(&e->steps.given));
    return lk_comm_agree(lk_step_rig_comm(&e->steps), reload(&e->steps));
}
