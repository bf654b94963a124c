#include "base/build.h"

#include <link.h>
#include <string.h>

enum { BYTES_SHOWN = 8 };

static const char NOTE_OWNER[] = "GNU";

static void read_notes(const char *notes, size_t size, lk_phrase *text)
{
    ElfW(Nhdr) note;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        const char *owner = notes + at + sizeof note, *id = owner + lk_round_up(note.n_namesz, 4);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof NOTE_OWNER &&
            strcmp(owner, NOTE_OWNER) == 0)
            for (int64_t i = 0; i < lk_min(note.n_descsz, BYTES_SHOWN); i++)
                lk_phrase_add(text, "%02x", (unsigned char)id[i]);
        at = (size_t)(id - notes + lk_round_up(note.n_descsz, 4));
    }
}

static int read_if_own(struct dl_phdr_info *object, size_t size, void *text)
{
    (void)size;
    const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
    uintptr_t here = (uintptr_t)NOTE_OWNER - object->dlpi_addr;
    bool is_own = false;
    for (const ElfW(Phdr) *part = first; part < end; part++)
        is_own = is_own || (part->p_type == PT_LOAD && here - part->p_vaddr < part->p_memsz);
    for (const ElfW(Phdr) *part = first; is_own && part < end; part++)
        if (part->p_type == PT_NOTE) // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives numbers
            read_notes((const char *)(object->dlpi_addr + part->p_vaddr), part->p_memsz, text);
    return is_own;
}

lk_phrase lk_build_text(void)
{
    lk_phrase id = {""};
    dl_iterate_phdr(read_if_own, &id);
    return lk_phrase_of("%s (%s)", lk_version(), id.text[0] ? id.text : "no build id");
}
