#include "job/table_writer.h"

#include "device/value.h"
#include "job/legends.h"
#include "readers/legend.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* With a comma after it. */
static lk_status put_cell(lk_bytes *line, const char *text)
{
    bool is_quoted = strpbrk(text, ",\"\r\n");
    LK_TRY(lk_bytes_append(line, "\"", is_quoted));
    for (const char *at = text; *at; at++) {
        LK_TRY(lk_bytes_append(line, at, 1));
        LK_TRY(lk_bytes_append(line, at, *at == '"'));
    }
    LK_TRY(lk_bytes_append(line, "\"", is_quoted));
    return lk_bytes_append(line, ",", 1);
}

static void end_line(lk_bytes *text)
{
    text->items[text->count - 1] = '\n';
}

static lk_status write_text(lk_table_writer *w)
{
    size_t size = w->text.count;
    w->text.count = 0;
    return lk_draft_write(&w->draft, w->text.items, size);
}

static lk_status write_header(lk_table_writer *w, const char *input)
{
    const lk_attr *columns = lk_attr_get(w->legend, "columns");
    size_t count = lk_attr_get(w->legend, "classes") ? 1 : lk_attr_count(columns);
    if (lk_var_is_sequence(w->output)) {
        LK_TRY(put_cell(&w->text, "sequence"));
        LK_TRY(put_cell(&w->text, "step"));
    }
    for (size_t i = 0; i < count; i++) {
        const char *name =
            lk_attr_count(columns) ? lk_get_text(lk_attr_item(columns, i), "name") : NULL;
        lk_phrase numbered = lk_phrase_of(count > 1 ? "%s_%zu" : "%s", input, i);
        LK_TRY(put_cell(&w->text, name ? name : numbered.text));
    }
    end_line(&w->text);
    return write_text(w);
}

lk_status lk_table_writer_open(lk_table_writer *writer, lk_var output, const char *folder,
                               const char *name)
{
    const char *input;
    writer->output = output;
    LK_TRY(output ? lk_output_legend(output, &writer->legend, &input) : LK_OK);
    if (!output || !writer->legend)
        return LK_OK;
    char *path = lk_path_join(folder, name);
    lk_status status = path ? lk_draft_open(&writer->draft, path) : LK_ERR_NOMEM;
    free(path);
    return status == LK_OK ? write_header(writer, input) : status;
}

static lk_status put_number(lk_table_writer *w, int64_t index)
{
    lk_dtype dtype = w->output->type.dtype;
    double value = lk_value_get(w->values.items, dtype, index);
    return put_cell(&w->text,
                    (dtype == LK_FLOAT64 ? lk_real_text(value) : lk_float_text((float)value)).text);
}

/* The name with the greatest value. A NaN leaves the cell empty. */
static lk_status put_best(lk_table_writer *w, const lk_attr *names, int64_t first)
{
    const char *best = "";
    double greatest = -INFINITY;
    for (size_t i = 0; i < lk_attr_count(names); i++) {
        double value = lk_value_get(w->values.items, w->output->type.dtype, first + (int64_t)i);
        if (isnan(value))
            return put_cell(&w->text, "");
        if (value > greatest) {
            greatest = value;
            best = lk_attr_item(names, i)->text;
        }
    }
    return put_cell(&w->text, best);
}

static lk_status put_row(lk_table_writer *w, int64_t at)
{
    const lk_attr *classes = lk_attr_get(w->legend, "classes");
    const lk_attr *columns = lk_attr_get(w->legend, "columns");
    if (classes)
        return put_best(w, classes, at);
    for (size_t i = 0; i < lk_attr_count(columns); i++) {
        const lk_attr *column = lk_attr_item(columns, i),
                      *categories = lk_attr_get(column, "categories");
        LK_TRY(categories ? put_best(w, categories, at) : put_number(w, at));
        at += lk_legend_values(column);
    }
    return LK_OK;
}

static lk_status put_position(lk_table_writer *w, const int64_t lengths[])
{
    for (; w->step == lengths[w->sequence]; w->step = 0)
        w->sequence++;
    LK_TRY(put_cell(&w->text, lk_phrase_of("%" PRId64, w->sequence).text));
    return put_cell(&w->text, lk_phrase_of("%" PRId64, w->step++).text);
}

lk_status lk_table_writer_add(lk_table_writer *writer, const char **values, int64_t rows,
                              const int64_t lengths[])
{
    if (!writer->legend)
        return LK_OK;
    const lk_type *type = &writer->output->type;
    int64_t width = lk_shape_count(&type->shape);
    writer->values.count = 0;
    LK_TRY(lk_bytes_append(&writer->values, *values,
                           (size_t)(rows * width * lk_dtype_size(type->dtype))));
    lk_legend_scale(writer->legend, true, type->dtype, writer->values.items, rows);
    *values = writer->values.items;
    for (int64_t row = 0; row < rows; row++) {
        LK_TRY(lengths ? put_position(writer, lengths) : LK_OK);
        LK_TRY(put_row(writer, row * width));
        end_line(&writer->text);
    }
    return write_text(writer);
}

lk_status lk_table_writer_close(lk_table_writer *writer, lk_status status)
{
    free(writer->values.items);
    free(writer->text.items);
    return lk_draft_close(&writer->draft, status);
}
