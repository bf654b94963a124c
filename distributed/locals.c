#include "distributed/locals.h"

#include "device/bound_map.h"

static lk_status plan_check(lk_locals *locals, double *flag)
{
    lk_crew *crew = locals->crew;
    double *flags;
    LK_TRY(lk_crew_allocate(crew, LK_FLOAT64, crew->turns, &flags));
    for (int64_t turn = 0; turn < crew->turns; turn++)
        LK_TRY(lk_program_add_reduce(&locals->check, LK_REDUCE_NON_FINITE, crew->flat->dtype,
                                     crew->flat->count, locals->gradients[turn], flags + turn));
    return lk_program_add_reduce(&locals->check, LK_REDUCE_SUM, LK_FLOAT64, crew->turns, flags,
                                 flag);
}

static lk_status plan_updates(lk_locals *locals, int64_t turn, const lk_step_scalars *all)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    int samples = lk_bound_scalar(&bound, locals->samples[turn]);
    int acts = LK_MAP(&bound.map, IF_POSITIVE, samples, lk_bound_scalar(&bound, all->accepted));
    lk_map_store(&bound.map, lk_bound_dense(&bound, LK_FLOAT64, locals->updates[turn]), acts);
    LK_TRY(lk_program_add_bound(&locals->alone, &bound, NULL));

    const lk_flat *flat = locals->crew->flat;
    if (turn)
        LK_TRY(lk_program_add_copy(&locals->together, flat->dtype, flat->count,
                                   locals->gradients[turn], locals->gradients[0], NULL));
    return lk_program_add_copy(&locals->together, LK_FLOAT64, 1, locals->samples[turn],
                               all->samples, NULL);
}

/* A whole learner's tensors are in one piece each. They become the workers' rows. */
static lk_status register_learners(const lk_crew *crew, const lk_registry own[], void *rows[])
{
    for (size_t i = 0; i < own->states.count; i++) {
        const lk_state *state = own->states.items[i];
        int64_t count = lk_shape_count(&state->shape);
        for (int64_t turn = 0; count && turn < crew->turns; turn++)
            rows[turn] = own[turn].states.items[i]->pieces.items[0].data;
        if (count)
            LK_TRY(
                lk_crew_register(crew, "", state->name, state->dtype, (lk_range){0, count}, rows));
    }
    return LK_OK;
}

static lk_status create_learner(lk_locals *locals, const lk_strategy_desc *desc, int64_t turn)
{
    lk_stripe whole = {{0, desc->flat->count}, locals->gradients[turn]};
    lk_step_scalars scalars = desc->scalars;
    scalars.samples = locals->samples[turn];
    scalars.accepted = locals->updates[turn];
    return lk_learner_create(&(lk_learner_desc){desc->learner, locals->crew->device, desc->flat,
                                                locals->parameters[turn], &whole, 1, scalars},
                             &locals->states[turn], &locals->learners[turn]);
}

static lk_status create_learners(lk_locals *locals, const lk_strategy_desc *desc)
{
    int64_t turns = locals->crew->turns;
    LK_TRY(LK_NEW(locals->learners, turns));
    LK_TRY(LK_NEW(locals->states, turns));
    for (int64_t turn = 0; turn < turns; turn++)
        LK_TRY(create_learner(locals, desc, turn));
    void **rows;
    LK_TRY(LK_NEW(rows, turns));
    lk_status status = register_learners(locals->crew, locals->states, rows);
    free(rows);
    return status;
}

lk_status lk_locals_create(lk_locals *locals, lk_crew *crew, const lk_strategy_desc *desc)
{
    const lk_flat *flat = crew->flat;
    lk_device *device = crew->device;
    locals->crew = crew;
    locals->check.device = locals->alone.device = locals->together.device = device;
    LK_TRY(lk_crew_allocate_each(crew, flat->dtype, flat->count, &locals->parameters));
    LK_TRY(lk_crew_allocate_each(crew, flat->dtype, flat->count, &locals->gradients));
    LK_TRY(lk_crew_allocate_each(crew, LK_FLOAT64, 1, &locals->samples));
    LK_TRY(lk_crew_allocate_each(crew, LK_FLOAT64, 1, &locals->updates));
    for (int64_t turn = 0; turn < crew->turns; turn++) {
        LK_TRY(lk_crew_copy(crew, locals->parameters[turn], desc->parameters, flat->count));
        LK_TRY(plan_updates(locals, turn, &desc->scalars));
    }
    for (size_t i = 0; i < flat->tensors.count; i++) {
        const lk_flat_tensor *tensor = &flat->tensors.items[i];
        LK_TRY(lk_crew_register(crew, "model/", tensor->name, flat->dtype, tensor->range,
                                locals->parameters));
    }
    LK_TRY(plan_check(locals, desc->non_finite));
    return create_learners(locals, desc);
}

void lk_locals_free(lk_locals *locals)
{
    for (int64_t turn = 0; locals->learners && turn < locals->crew->turns; turn++)
        lk_learner_destroy(locals->learners[turn]);
    for (int64_t turn = 0; locals->states && turn < locals->crew->turns; turn++)
        lk_registry_free(&locals->states[turn]);
    free(locals->learners);
    free(locals->states);
    lk_program_free(&locals->check);
    lk_program_free(&locals->alone);
    lk_program_free(&locals->together);
}

lk_status lk_locals_check(lk_locals *locals)
{
    return lk_program_run(&locals->check);
}

lk_status lk_locals_update_alone(lk_locals *locals)
{
    LK_TRY(lk_program_run(&locals->alone));
    for (int64_t turn = 0; turn < lk_range_size(locals->crew->own); turn++)
        LK_TRY(lk_learner_update(locals->learners[turn]));
    return LK_OK;
}

lk_status lk_locals_update_together(lk_locals *locals)
{
    LK_TRY(lk_program_run(&locals->together));
    return lk_locals_update_alone(locals);
}

lk_status lk_locals_plan_restart(const lk_locals *locals, lk_program *program, void *parameters,
                                 bool fresh, double *guard)
{
    const lk_flat *flat = locals->crew->flat;
    for (int64_t turn = 0; turn < lk_range_size(locals->crew->own); turn++) {
        LK_TRY(lk_program_add_copy(program, flat->dtype, flat->count, locals->parameters[turn],
                                   parameters, guard));
        if (fresh)
            LK_TRY(lk_learner_plan_reset(locals->learners[turn], program, guard));
    }
    return LK_OK;
}
