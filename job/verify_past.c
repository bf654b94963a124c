#include "job/verify_past.h"

#include "base/file.h"
#include "base/json.h"
#include "job/fingerprints.h"
#include "job/folder.h"

#include <math.h>
#include <unistd.h>

lk_status lk_past_open(lk_past *past, const char *folder)
{
    char *metrics = lk_path_join(folder, LK_METRICS_FILE);
    past->metrics = metrics ? fopen(metrics, "re") : NULL;
    free(metrics);
    past->summary = lk_folder_read(folder, LK_SUMMARY_FILE);
    if (!(past->checkpoints = lk_path_join(folder, "checkpoints")) ||
        !(past->model = lk_path_join(folder, LK_MODEL_FILE)))
        return LK_ERR_NOMEM;
    if (lk_is_folder(past->checkpoints))
        LK_TRY(lk_checkpoint_list(past->checkpoints, &past->stored));
    if (past->stored.count || lk_past_end(past) >= 0)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "%s holds no checkpoint and no finished run to compare with",
                   folder);
}

void lk_past_close(lk_past *past)
{
    if (past->metrics)
        fclose(past->metrics);
    lk_attr_free(past->summary);
    lk_attr_free(past->step);
    free(past->line);
    free(past->stored.items);
    free(past->checkpoints);
    free(past->model);
}

int64_t lk_past_end(const lk_past *past)
{
    bool ended = lk_text_is(past->summary, "status", "finished") && !access(past->model, F_OK);
    return ended ? lk_get_int(past->summary, "steps") : -1;
}

bool lk_past_has_checkpoint(const lk_past *past, int64_t step)
{
    for (size_t i = 0; i < past->stored.count; i++)
        if (past->stored.items[i] == step)
            return true;
    return false;
}

/* NULL if the step has no sound line. A later step's line is left for later. */
static lk_attr *find_line(lk_past *past, int64_t step)
{
    ssize_t length;
    while (past->metrics &&
           (length = getline(&past->line, &past->line_capacity, past->metrics)) > 0) {
        lk_attr *line = NULL;
        if (lk_json_parse(past->line, (size_t)length, &line) != LK_OK)
            continue;
        int64_t own = lk_get_int(line, "step");
        if (own == step)
            return line;
        lk_attr_free(line);
        if (own > step) {
            (void)fseek(past->metrics, -length, SEEK_CUR);
            break;
        }
    }
    return NULL;
}

void lk_past_find_step(lk_past *past, int64_t step)
{
    lk_attr_free(past->step);
    past->step = find_line(past, step);
}

bool lk_past_has_fingerprints(const lk_past *past)
{
    const lk_attr *fingerprints = lk_attr_get(past->step, LK_FINGERPRINTS_KEY);
    return fingerprints && fingerprints->kind == LK_ATTR_TEXT;
}

/* What is not finite was stored as null. */
static lk_status compare_number(const lk_attr *stored, const char *name, double now, int64_t step,
                                lk_attr **difference)
{
    if (*difference || (stored ? stored->real == now : !isfinite(now)))
        return LK_OK;
    LK_TRY(lk_attr_put(*difference = lk_attr_new(LK_ATTR_MAP), "step", lk_attr_int(step)));
    LK_TRY(lk_attr_put(*difference, "value", lk_attr_text(name)));
    LK_TRY(lk_attr_put(*difference, "was", lk_attr_real(stored ? stored->real : NAN)));
    return lk_attr_put(*difference, "now", lk_attr_real(now));
}

lk_status lk_past_compare_step(const lk_past *past, const lk_step_report *report,
                               lk_attr **difference)
{
    const lk_attr *line = past->step;
    int64_t step = report->progress->at.steps;
    LK_TRY(compare_number(lk_attr_get(line, "loss"), "loss", lk_tally_mean(report->scores->loss),
                          step, difference));
    LK_TRY(compare_number(lk_attr_get(line, "rate"), "rate", report->scheduled->learners[0].rate,
                          step, difference));
    const lk_attr *validation = lk_attr_get(line, "validation");
    if (!validation || !report->validation) /* a run that was made longer has one more */
        return LK_OK;
    return compare_number(lk_attr_get(validation, "loss"), "validation loss",
                          lk_tally_mean(report->validation->loss), step, difference);
}

static lk_status describe_values(const lk_tensor *was, const lk_tensor *now, lk_attr *difference)
{
    int64_t size = lk_dtype_size(was->dtype), count = was->bytes / size, differing = 0, first = 0;
    double largest = 0;
    for (int64_t i = count; i-- > 0;) {
        if (memcmp(was->data + i * size, now->data + i * size, (size_t)size) == 0)
            continue;
        differing++;
        first = i;
        largest = fmax(largest, fabs(lk_tensor_value(was, i) - lk_tensor_value(now, i)));
    }
    LK_TRY(lk_attr_put(difference, "values", lk_attr_int(count)));
    LK_TRY(lk_attr_put(difference, "differing_values", lk_attr_int(differing)));
    LK_TRY(lk_attr_put(difference, "largest_difference", lk_attr_real(largest)));
    LK_TRY(lk_attr_put(difference, "index", lk_attr_int(first)));
    LK_TRY(lk_attr_put(difference, "was", lk_attr_real(lk_tensor_value(was, first))));
    return lk_attr_put(difference, "now", lk_attr_real(lk_tensor_value(now, first)));
}

/* Unless both are there, only the name is noted. */
static lk_status note_difference(const char *name, const lk_tensor *was, const lk_tensor *now,
                                 lk_attr **difference)
{
    if (!*difference) {
        *difference = lk_attr_new(LK_ATTR_MAP);
        LK_TRY(lk_attr_put(*difference, "tensor", lk_attr_text(name)));
        if (was && now)
            LK_TRY(describe_values(was, now, *difference));
    }
    return lk_attr_put(*difference, "differing_tensors",
                       lk_attr_int(lk_get_int(*difference, "differing_tensors") + 1));
}

static const lk_tensor *find(const lk_tensor_file *file, const char *prefix, const char *name)
{
    char *whole = lk_format("%s%s", prefix, name);
    const lk_tensor *found = whole ? lk_table_get(&file->by_name, whole, strlen(whole)) : NULL;
    free(whole);
    return found;
}

/* These show when validations took place, which a run that was made longer does not repeat. Under
 * block momentum the parameters are only a view of the workers' own. */
static bool is_incidental(const lk_tensor_file *checkpoint, const char *name)
{
    return strcmp(name, "progress/validation") == 0 ||
           (strncmp(name, "model/", strlen("model/")) == 0 && find(checkpoint, "worker/", name));
}

/* Two rounds over a file's tensors give the parameters first. NULL for those not in turn. */
static const lk_tensor *in_turn(const lk_tensor_file *file, size_t turn)
{
    size_t count = file->tensors.count;
    const lk_tensor *tensor = &file->tensors.items[turn < count ? turn : turn - count];
    return (strstr(tensor->name, "model/") != NULL) == (turn < count) ? tensor : NULL;
}

/* Each stored tensor's match is in `state`, under `prefix`. */
static lk_status compare_tensors(const lk_tensor_file *stored, const lk_tensor_file *state,
                                 const char *prefix, lk_attr **difference)
{
    lk_tensor_file repeated = lk_tensor_file_on(state->bytes.items, state->bytes.count);
    lk_status status = lk_safetensors_parse(&repeated);
    for (size_t turn = 0; status == LK_OK && turn < 2 * stored->tensors.count; turn++) {
        const lk_tensor *was = in_turn(stored, turn);
        if (!was || (!*prefix && is_incidental(stored, was->name)))
            continue;
        const lk_tensor *now = find(&repeated, prefix, was->name);
        bool alike = now && now->dtype == was->dtype && now->bytes == was->bytes;
        if (!alike || memcmp(was->data, now->data, (size_t)was->bytes) != 0)
            status = note_difference(was->name, was, alike ? now : NULL, difference);
    }
    lk_tensor_file_free(&repeated);
    return status;
}

lk_status lk_past_compare_fingerprints(const lk_past *past, const lk_tensor_file *state,
                                       lk_attr **difference)
{
    const char *stored = lk_get_text(past->step, LK_FINGERPRINTS_KEY);
    lk_tensor_file repeated = lk_tensor_file_on(state->bytes.items, state->bytes.count);
    lk_status status = lk_safetensors_parse(&repeated);
    for (size_t turn = 0; status == LK_OK && turn < 2 * repeated.tensors.count; turn++) {
        const lk_tensor *now = in_turn(&repeated, turn);
        if (now && !is_incidental(&repeated, now->name) && !lk_fingerprints_have(stored, now))
            status = note_difference(now->name, NULL, now, difference);
    }
    lk_tensor_file_free(&repeated);
    return status;
}

lk_status lk_past_compare_state(const lk_past *past, int64_t step, const lk_tensor_file *state,
                                lk_attr **difference)
{
    lk_tensor_file file = {0};
    lk_status status = lk_checkpoint_read(past->checkpoints, step, &file);
    if (status == LK_OK)
        status = compare_tensors(&file, state, "", difference);
    lk_tensor_file_free(&file);
    return status;
}

lk_status lk_past_compare_model(const lk_past *past, const lk_tensor_file *state,
                                lk_attr **difference)
{
    lk_tensor_file file = {0};
    lk_status status = lk_file_read(past->model, SIZE_MAX, &file.bytes);
    if (status == LK_OK && (status = lk_safetensors_parse(&file)) != LK_OK)
        lk_error_add_context(NULL, "%s", past->model);
    if (status == LK_OK)
        status = compare_tensors(&file, state, "model/", difference);
    lk_tensor_file_free(&file);
    return status;
}
