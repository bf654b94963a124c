/* Attributes from and to JSON. */
#ifndef LK_BASE_JSON_H
#define LK_BASE_JSON_H

#include "base/attr.h"

/* Fails with LK_ERR_DATA. */
lk_status lk_json_parse(const char *text, size_t size, lk_attr **out);

/* Appends, keys in their order. A real that is not finite becomes null. */
lk_status lk_json_write(const lk_attr *attr, bool indented, lk_bytes *text);

/* Gives `each` the JSON, as one line. */
lk_status lk_json_tell(const lk_attr *attr, void (*each)(void *user, const char *json), void *user);

#endif
