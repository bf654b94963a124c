/* Lists of names, and what folders hold. */
#ifndef LK_READERS_IMAGES_NAMES_H
#define LK_READERS_IMAGES_NAMES_H

#include "base/memory.h"

#include <stdbool.h>

typedef LK_LIST(char *) lk_file_names;

/* Takes `name` over, even when it fails. It may be the NULL of a failed allocation. */
lk_status lk_file_names_add(lk_file_names *names, char *name);
void lk_file_names_sort(lk_file_names *names); /* by bytes */
void lk_file_names_free(lk_file_names *names);

/* Adds the names in a folder that are not hidden. Those of folders, and of links to them, end in
 * a slash. */
lk_status lk_file_names_in_folder(const char *folder, lk_file_names *names);

/* Whether the name, or a folder in it, starts with a dot. */
bool lk_is_hidden(const char *name);

#endif
