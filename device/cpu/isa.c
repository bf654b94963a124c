#include "device/cpu/isa.h"

#include "device/cpu/libraries.h"

#include <stdio.h>

static lk_phrase processor_name(void)
{
    lk_phrase name = {"unknown processor"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info)
        return name;
    char line[256];
    while (fgets(line, sizeof line, info)) {
        const char *value = strstr(line, ": ");
        if (value && strncmp(line, "model name", 10) == 0) {
            name = lk_phrase_of("%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(info);
    return name;
}

static _Atomic lk_isa limit = LK_ISA_AVX512;

const char *lk_isa_name(lk_isa isa)
{
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

static lk_isa of_processor(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return LK_ISA_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return LK_ISA_AVX2;
#endif
    return LK_ISA_BASELINE;
}

lk_status lk_isa_widest(lk_isa *isa)
{
    const char *cap = getenv("LOCKSTEP_CPU_ISA");
    lk_hint hint = {.wrong = cap ? cap : ""};
    for (int allowed = LK_ISA_AVX512; allowed >= LK_ISA_BASELINE; allowed--) {
        if (!*hint.wrong || strcmp(hint.wrong, lk_isa_name((lk_isa)allowed)) == 0) {
            *isa = (lk_isa)lk_min(lk_min(allowed, limit), of_processor());
            return LK_OK;
        }
        lk_hint_offer(&hint, lk_isa_name((lk_isa)allowed));
    }
    return lk_fail(LK_ERR_DEVICE, "LOCKSTEP_CPU_ISA is '%s'; %s", hint.wrong,
                   lk_hint_text(&hint).text);
}

void lk_isa_limit(lk_isa isa)
{
    limit = isa;
    if (isa < LK_ISA_AVX512)
        lk_libraries_limit(isa == LK_ISA_AVX2);
}

lk_status lk_isa_choose(const lk_loops **loops, lk_phrase *hardware)
{
    static const lk_loops *const of_isa[] = {
        &lk_loops_baseline,
#ifdef __x86_64__
        &lk_loops_avx2,
        &lk_loops_avx512,
#endif
    };
    lk_isa isa;
    LK_TRY(lk_isa_widest(&isa));
    *loops = of_isa[isa];
    *hardware = lk_phrase_of("%s (%s)", processor_name().text, lk_isa_name(isa));
    return LK_OK;
}
