/* Attributes from and to YAML. */
#ifndef LK_BASE_YAML_H
#define LK_BASE_YAML_H

#include "base/attr.h"

/* Parses a file's UTF-8 text. Places are "PATH:LINE". No document gives LK_ATTR_NULL. */
lk_status lk_yaml_parse_file(const char *path, const char *text, size_t size, lk_attr **out);

/* Parses one value, all of whose nodes have the given place, which may be NULL. */
lk_status lk_yaml_parse_value(const char *place, const char *text, lk_attr **out);

lk_status lk_yaml_write(const lk_attr *attr, lk_bytes *text);

/* What an unquoted scalar means, by YAML 1.2's core schema. */
lk_attr *lk_yaml_plain_scalar(const char *text);

#endif
