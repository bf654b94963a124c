/* The lines of map files, base64, and OpenCV's XML. No path that a line names is opened. */
#include "base/encoding.h"
#include "readers/images/base64.h"
#include "readers/images/map_line.h"
#include "readers/images/matrices.h"
#include "tests/fuzz/harness/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("a/b.jpg\t0\nc.zip@/d\t1\n");
    fuzz_seed_text("sep=;\r\nkey;path;label\r\n1;\"a;\"\"b.png\";caf\xe9\r\n;;\r\n");
    fuzz_seed_text("Title\nclass|x|file|id|y\n1||a.png|7|\n");
    fuzz_seed_text("# note\nmy cat.bmp 3\n\nb.JPEG  4 ");
    fuzz_seed_text("7,1,/9j/4AAQSkY=\n8,0,\"data:image/png;base64,iVBORw0KGgo\"\n");
    fuzz_seed_text("<?xml version=\"1.0\"?><s><Row>2</Row><M t=\"m\"><dt>f</dt>"
                   "<data>1. 2.5e-1\n-3</data></M></s>");
}

static bool lies_within(lk_span part, lk_span whole)
{
    return whole.at <= part.at && part.at <= part.end && part.end <= whole.end;
}

static void check_base64(lk_span text, lk_bytes *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!fuzz_outcome(lk_base64_decode(text, bytes)))
        return;
    if (*text.at == 'd')
        lk_take_part(&text, ',');
    for (size_t bit = 0; bit < 8 * bytes->count; bit++) {
        char digit = text.at[bit / 6];
        long value = digit == '-' ? 62 : digit == '_' ? 63 : strchr(digits, digit) - digits;
        fuzz_require((value >> (5 - bit % 6) & 1) ==
                         ((uint8_t)bytes->items[bit / 8] >> (7 - bit % 8) & 1),
                     "base64 keeps each bit");
    }
}

static void read_map(lk_span rest, bool needs_labels)
{
    lk_map_form form = {needs_labels};
    lk_bytes bytes = {0};
    while (rest.at < rest.end) {
        lk_span text = lk_take_line(&rest);
        lk_map_line line;
        if (!fuzz_outcome(lk_map_line_parse(&form, text, &line)) || line.kind != LK_MAP_RECORD)
            continue;
        fuzz_require(lies_within(line.key, text) && lies_within(line.image, text) &&
                         lies_within(line.label, text),
                     "cells lie within their line");
        fuzz_require(lk_span_size(line.image) && (lk_span_size(line.label) > 0) == needs_labels,
                     "a record has its image and label");
        bytes.count = 0;
        if (fuzz_outcome(lk_map_cell_append(line.image, line.is_image_quoted, &bytes)))
            fuzz_require(lk_is_utf8(bytes.items, bytes.count), "a cell becomes UTF-8");
        if (lk_is_base64_image(line.image))
            check_base64(line.image, &bytes);
    }
    free(bytes.items);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    lk_span text = {(const char *)data, (const char *)data + size};
    if (size && *data == '<') {
        lk_xml_matrix matrices[] = {{"Row", 1}, {"M"}};
        if (fuzz_outcome(lk_matrices_read(text.at, size, matrices, LK_COUNT(matrices))))
            fuzz_require(matrices[0].values.count == 1 && matrices[1].values.count,
                         "matrices have their values");
        lk_matrices_free(matrices, LK_COUNT(matrices));
    } else {
        read_map(text, true);
        read_map(text, false);
    }
}
