/* What the model takes for one input, and the rows that a source writes for it.
 *
 * A source's `out` has the field's type and shape. It is sparse if the field is, or has classes. If
 * it is not, a source may also write through lk_samples_add_dense(). */
#ifndef LK_READERS_FIELD_H
#define LK_READERS_FIELD_H

#include "device/samples.h"

typedef struct lk_field {
    const char *name;
    lk_dtype dtype;
    lk_shape shape;
    int64_t classes;  /* if not 0, it is one-hot, and a source may give the index */
    const char *axis; /* the name of its sequence axis, or NULL */
    bool sparse;
} lk_field;

static inline bool lk_field_is_read_sparse(const lk_field *field)
{
    return field->sparse || field->classes;
}

/* These append rows. A failure's message is a predicate, such as "has the label 7, but ...", for
 * lk_fail_subject(). Rows of a field with classes must be one-hot, or soft labels. */
lk_status lk_put_label(const lk_field *field, double label, lk_value *out);
lk_status lk_put_dense(const lk_field *field, lk_dtype dtype, const void *values, int64_t rows,
                       lk_value *out);
lk_status lk_put_entries(const lk_field *field, const lk_link entries[], size_t count,
                         lk_value *out);

/* Whether lk_put_label() would take it. */
lk_status lk_check_label(const lk_field *field, double label);

/* Puts a subject before the latest message, if `status` is LK_ERR_DATA. `place` may be NULL. */
lk_status lk_fail_subject(lk_status status, const char *place, const char *format, ...)
    LK_PRINTF(3, 4);

#endif
