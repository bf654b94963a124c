/* CNTK's binary format. It is little-endian, and nothing is aligned.
 *
 *   file    magic, u32 version; the chunks; the header; i64 the header's offset
 *   header  magic, u32 chunks, u32 streams; each stream; for each chunk, an lk_cbf_chunk
 *   stream  u8 sparse, u32 the name's size, the name, u8 float64, u32 width
 *   chunk   a u32 for each sequence, its longest stream's length; then stream by stream, all of
 *           the sequences
 *   dense   u32 samples, their values
 *   sparse  u32 samples, i32 entries, their values, their i32 indices, each sample's i32 count
 */
#ifndef LK_READERS_CBF_H
#define LK_READERS_CBF_H

#include "readers/dataset.h"

#define LK_CBF_MAGIC "nib_ktnc"

enum { LK_CBF_MAGIC_SIZE = 8, LK_CBF_VERSION = 1, LK_CBF_FIRST_CHUNK = 12 };

typedef struct lk_cbf_chunk {
    int64_t offset;
    uint32_t sequences, samples;
} lk_cbf_chunk;

/* Writes a stream for each field, under its name. The file appears whole, or not at all. */
lk_status lk_cbf_write(const lk_dataset *data, const char *path);

#endif
