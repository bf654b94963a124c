/* A target defines fuzz_seeds() and fuzz_one(). With mutate.c it is a seeded property test, and
 * with libfuzzer.c a target for scripts/fuzz. */
#ifndef LK_TESTS_FUZZ_H
#define LK_TESTS_FUZZ_H

#include "base/text.h"
#include "formats/importer.h"
#include "readers/field.h"

/* Calls fuzz_seed() for some small, sound inputs. */
void fuzz_seeds(void);
void fuzz_one(const uint8_t *data, size_t size);

void fuzz_seed(const void *data, size_t size);
void fuzz_seed_text(const char *text);
void fuzz_seed_files(const char *pattern); /* a glob, from the project's root */

/* Aborts with the latest message unless it holds. */
void fuzz_require(bool holds, const char *property);

/* Requires success, or a refusal of the input with a message. Returns whether it was success. */
bool fuzz_outcome(lk_status status);

/* Writes a file into the folder that fuzz_source() has for its root, and returns its path. That
 * lives until the next call. */
const char *fuzz_file(const char *name, const void *data, size_t size);

/* Opens a source, or a list of them, as a job would write it, and reads what it holds. It does so
 * again with bad records skipped, and then every record must be readable. */
void fuzz_source(const char *source, const lk_field fields[], size_t count);

/* Imports a model. One that loads must also save, load again, and compile or be refused. */
void fuzz_model(const lk_import *import);

extern int64_t fuzz_accepted, fuzz_refused;

#endif
