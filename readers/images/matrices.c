/* Under the root, an element holds a number, or is a matrix whose <data> holds them. */
#include "readers/images/matrices.h"

#include "base/number.h"

#include <expat.h>
#include <string.h>

#define BLANKS " \t\r\n"

typedef struct reader {
    lk_xml_matrix *matrices, *current;
    size_t count;
    int depth;
    int wanted_depth; /* of the text to keep */
    lk_bytes text;
    lk_status status;
} reader;

static void on_start(void *user, const char *name, const char **attributes)
{
    (void)attributes;
    reader *r = user;
    if (++r->depth == 2) {
        r->wanted_depth = 2;
        for (size_t i = 0; i < r->count; i++)
            if (strcmp(name, r->matrices[i].name) == 0)
                r->current = &r->matrices[i];
    } else if (r->depth == 3) {
        r->wanted_depth = strcmp(name, "data") == 0 ? 3 : 0;
    }
}

static void on_text(void *user, const char *text, int size)
{
    reader *r = user;
    if (r->status == LK_OK && r->current && r->depth == r->wanted_depth)
        r->status = lk_bytes_append(&r->text, text, (size_t)size);
}

static lk_status read_numbers(const char *text, lk_xml_matrix *matrix)
{
    for (text += strspn(text, BLANKS); *text; text += strspn(text, BLANKS)) {
        size_t length = strcspn(text, BLANKS);
        float value;
        if (lk_scan_float(text, '.', &value) != text + length)
            return lk_fail(LK_ERR_DATA, "its %s holds '%.*s', which is not a number", matrix->name,
                           (int)lk_min((int64_t)length, 40), text);
        LK_TRY(LK_PUSH(matrix->values, value));
        text += length;
    }
    return LK_OK;
}

static void on_end(void *user, const char *name)
{
    (void)name;
    reader *r = user;
    if (r->depth-- != 2)
        return;
    if (r->status == LK_OK && r->current && r->text.count)
        r->status = read_numbers(r->text.items, r->current);
    r->current = NULL;
    r->text.count = 0;
}

static lk_status check_count(const lk_xml_matrix *matrix)
{
    if (!matrix->values.count)
        return lk_fail(LK_ERR_DATA, "it has no %s", matrix->name);
    if (matrix->wanted && matrix->values.count != matrix->wanted)
        return lk_fail(LK_ERR_DATA, "its %s has %zu values, and not %zu", matrix->name,
                       matrix->values.count, matrix->wanted);
    return LK_OK;
}

lk_status lk_matrices_read(const char *xml, size_t size, lk_xml_matrix matrices[], size_t count)
{
    XML_Parser parser = XML_ParserCreate("UTF-8");
    if (!parser)
        return lk_fail(LK_ERR_NOMEM, "there is no memory to read XML");
    reader r = {.matrices = matrices, .count = count};
    XML_SetUserData(parser, &r);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, xml, (int)size, XML_TRUE) != XML_STATUS_OK && r.status == LK_OK)
        r.status =
            lk_fail(LK_ERR_DATA, "its XML is faulty at line %lu: %s",
                    XML_GetCurrentLineNumber(parser), XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    free(r.text.items);
    for (size_t i = 0; i < count && r.status == LK_OK; i++)
        r.status = check_count(&matrices[i]);
    return r.status;
}

void lk_matrices_free(lk_xml_matrix matrices[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(matrices[i].values.items);
}
