#include "tests/fuzz/harness/fuzz.h"

#include "base/file.h"
#include "base/yaml.h"
#include "formats/model.h"
#include "graph/plan.h"
#include "readers/fetch.h"
#include "readers/formats.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_READ = 200 };

int64_t fuzz_accepted, fuzz_refused;

void fuzz_require(bool holds, const char *property)
{
    if (holds)
        return;
    fprintf(stderr, "this does not hold: %s\nthe latest message: %s\n", property, lk_last_error());
    abort();
}

bool fuzz_outcome(lk_status status)
{
    if (status == LK_OK) {
        fuzz_accepted++;
        return true;
    }
    fuzz_require(status == LK_ERR_DATA || status == LK_ERR_SHAPE || status == LK_ERR_ARGUMENT ||
                     status == LK_ERR_NOMEM,
                 "a failure blames the input");
    fuzz_require(*lk_last_error(), "a failure has a message");
    fuzz_refused++;
    return false;
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_files(const char *pattern)
{
    glob_t found;
    fuzz_require(glob(lk_phrase_of(LK_SOURCE_FOLDER "/%s", pattern).text, 0, NULL, &found) == 0,
                 "the seeds exist");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        lk_bytes contents = {0};
        fuzz_require(lk_file_read(found.gl_pathv[i], SIZE_MAX, &contents) == LK_OK, "a seed reads");
        fuzz_seed(contents.items, contents.count);
        free(contents.items);
    }
    globfree(&found);
}

static lk_phrase folder;

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *scratch_folder(void)
{
    if (!*folder.text) {
        folder =
            lk_phrase_of("%s/lockstep-fuzz-XXXXXX", access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
        fuzz_require(mkdtemp(folder.text) && atexit(remove_folder) == 0, "there is a folder");
    }
    return folder.text;
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    static lk_phrase path;
    path = lk_phrase_of("%s/%s", scratch_folder(), name);
    int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    fuzz_require(file >= 0 && lk_file_write_all(file, name, data, size) == LK_OK && !close(file),
                 "a file can be written");
    return path.text;
}

static lk_status check_values(void *count, const lk_value values[])
{
    for (const lk_value *value = values; value < values + *(size_t *)count; value++) {
        fuzz_require(lk_samples_count(value) == lk_samples_count(values), "the fields are joined");
        for (size_t k = 0; k < value->entries.count; k++)
            fuzz_require(value->entries.items[k].index >= 0 &&
                             value->entries.items[k].index < lk_shape_count(&value->shape),
                         "a sparse index lies within its row");
    }
    return LK_OK;
}

void fuzz_source(const char *source, const lk_field fields[], size_t count)
{
    lk_attr *sources, *settings = lk_attr_new(LK_ATTR_MAP);
    fuzz_require(lk_yaml_parse_value(NULL, source, &sources) == LK_OK &&
                     lk_sources_check(sources) == LK_OK &&
                     lk_attr_put(settings, "root", lk_attr_text(scratch_folder())) == LK_OK,
                 "the source's options are sound");
    bool is_sound = false;
    for (int64_t max_errors = 0; !is_sound && max_errors <= MOST_READ; max_errors += MOST_READ) {
        fuzz_require(lk_attr_put(settings, "max_errors", lk_attr_int(max_errors)) == LK_OK, "room");
        lk_dataset_desc desc = {max_errors ? "test" : "train", sources, .settings = settings,
                                .fields = fields, .field_count = count};
        lk_dataset *data = NULL;
        if (fuzz_outcome(lk_dataset_open(&desc, &data))) {
            is_sound = fuzz_outcome(lk_fetch_all(data, MOST_READ, check_values, &count));
            fuzz_require(is_sound || !max_errors, "what was not skipped can be read");
        }
        lk_dataset_close(data);
    }
    lk_attr_free(settings);
    lk_attr_free(sources);
}

void fuzz_model(const lk_import *import)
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
