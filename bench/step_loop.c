/* The peer of bench/python_step.py: a trainer's steps from C, on values that are ready. */
#include <lockstep/lockstep.h>

LK_API lk_status step_loop(lk_trainer *trainer, const lk_var inputs[], size_t count,
                           const lk_value *const values[], size_t steps);

/* `values` has `count` for each step. */
lk_status step_loop(lk_trainer *trainer, const lk_var inputs[], size_t count,
                    const lk_value *const values[], size_t steps)
{
    const lk_report *report;
    lk_status status = LK_OK;
    for (size_t step = 0; status == LK_OK && step < steps; step++)
        status = lk_trainer_step(trainer, inputs, values + step * count, count, &report);
    return status;
}
