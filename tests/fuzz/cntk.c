/* CNTK models. One that loads must also save, load again, and compile or be refused. */
#include "formats/model.h"
#include "graph/plan.h"
#include "tests/fuzz/harness/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_files("tests/graphs/cntk/models/*.model");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    lk_graph *model, *again = NULL;
    if (!fuzz_outcome(lk_model_load_memory(data, size, &model)))
        return;
    lk_bytes saved = {0};
    lk_plan *plan = NULL;
    fuzz_require(lk_model_encode(model, &saved) == LK_OK &&
                     lk_model_load_memory(saved.items, saved.count, &again) == LK_OK,
                 "an imported model is saved as one that loads");
    fuzz_outcome(lk_plan_compile(model->outputs.items, model->outputs.count,
                                 (lk_compile_options){0}, &plan));
    lk_plan_destroy(plan);
    lk_graph_destroy(again);
    lk_graph_destroy(model);
    free(saved.items);
}
