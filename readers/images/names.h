/* Lists of names, and what folders hold. */
#ifndef LK_READERS_IMAGES_NAMES_H
#define LK_READERS_IMAGES_NAMES_H

#include "base/memory.h"

#include <stdbool.h>

typedef LK_LIST(char *) lk_names;

/* Takes `name` over, even when it fails. It may be the NULL of a failed allocation. */
lk_status lk_names_add(lk_names *names, char *name);
void lk_names_sort(lk_names *names); /* by bytes */
void lk_names_free(lk_names *names);

/* Adds the names in a folder that are not hidden. Those of folders, and of links to them, end in
 * a slash. */
lk_status lk_names_in_folder(const char *folder, lk_names *names);

/* In any letter case. */
bool lk_ends_in(const char *name, const char *suffix);

/* Whether the name, or a folder in it, starts with a dot. */
bool lk_is_hidden(const char *name);

#endif
