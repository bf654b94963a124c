/* Tar shards and zip files of images, with their labels. */
#include "tests/fuzz/harness/fuzz.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 512, CHECKSUM = 148, MAGIC = 257 };

static void seed(int (*set_format)(struct archive *), const char *const names[], size_t count)
{
    static const char bmp[30] = {'B', 'M', [10] = 26, [14] = 12, [18] = 1, [20] = 1, [24] = 24};
    char file[16 * BLOCK];
    size_t size = 0;
    struct archive *archive = archive_write_new();
    set_format(archive);
    archive_write_set_bytes_per_block(archive, 0);
    archive_write_open_memory(archive, file, sizeof file, &size);
    for (size_t i = 0; i < count; i++) {
        bool is_label = strstr(names[i], ".cls");
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, names[i]);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, is_label ? 1 : sizeof bmp);
        archive_entry_set_mtime(entry, 1, i == 0);
        archive_write_header(archive, entry);
        archive_write_data(archive, is_label ? names[i] : bmp, (size_t)archive_entry_size(entry));
        archive_entry_free(entry);
    }
    fuzz_require(archive_write_free(archive) == ARCHIVE_OK, "libarchive writes a seed");
    fuzz_seed(file, size);
}

void fuzz_seeds(void)
{
    seed(archive_write_set_format_pax, (const char *[]){"0.bmp", "0.cls", "1.cls", "1.bmp"}, 4);
    seed(archive_write_set_format_gnutar, (const char *[]){"a/b.cls", "a/b.jpg", "a/.c"}, 3);
    seed(archive_write_set_format_zip, (const char *[]){"s/a/1.bmp", "s/b\\2.png", "s/c"}, 3);
}

/* Else nearly every change of a header would end at its checksum. */
static void mend_checksums(char *tar, size_t size)
{
    for (char *block = tar; block + BLOCK <= tar + size; block += BLOCK) {
        if (memcmp(block + MAGIC, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM, ' ', 8);
        for (int i = 0; i < BLOCK; i++)
            sum += (unsigned char)block[i];
        snprintf(block + CHECKSUM, 8, "%06o", sum);
    }
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static const lk_field fields[] = {{"image", LK_FLOAT32, {3, {3, 2, 2}}},
                                      {"label", LK_FLOAT32, {1, {2}}, 2}};
    lk_bytes file = {0};
    fuzz_require(lk_bytes_append(&file, data, size) == LK_OK, "there is memory");
    mend_checksums(file.items, size);
    const char *name = strncmp(file.items, "PK", 2) == 0 ? "a.zip" : "a.tar";
    fuzz_file(name, file.items, size);
    fuzz_source(lk_phrase_of("{format: images, path: %s}", name).text, fields, LK_COUNT(fields));
    free(file.items);
}
