/* ONNX models, as they are and for a job's minibatches. One that loads must also save, load again,
 * and compile or be refused. */
#include "formats/model.h"
#include "graph/plan.h"
#include "tests/fuzz/harness/fuzz.h"

#include <string.h>

void fuzz_seeds(void)
{
    fuzz_seed_files("tests/onnx/models/*.onnx");
}

static void load(const lk_import *import)
{
    lk_graph *model, *again = NULL;
    if (!fuzz_outcome(lk_model_import("the input", import, &model)))
        return;
    lk_bytes saved = {0};
    lk_plan *plan = NULL;
    fuzz_require(lk_model_encode(model, &saved) == LK_OK &&
                     lk_model_load_memory(saved.items, saved.count, &again) == LK_OK,
                 "an imported model is saved as one that loads");
    if (model->outputs.count)
        fuzz_outcome(lk_plan_compile(model->outputs.items, model->outputs.count,
                                     (lk_compile_options){0}, &plan));
    lk_plan_destroy(plan);
    lk_graph_destroy(again);
    lk_graph_destroy(model);
    free(saved.items);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static lk_phrase folder;
    if (!*folder.text) {
        static const char weights[64] = {0};
        folder = lk_phrase_of("%s", fuzz_file("weights", weights, sizeof weights));
        *strrchr(folder.text, '/') = '\0';
    }
    load(&(lk_import){(const char *)data, size, folder.text, .for_minibatches = size % 2});
}
