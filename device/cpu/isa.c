#include "device/cpu/isa.h"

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

lk_status lk_isa_choose(const lk_loops **loops, lk_phrase *hardware)
{
    const struct {
        const char *name;
        const lk_loops *loops;
        bool present;
    } sets[] = {
#ifdef __x86_64__
        {"avx512", &lk_loops_avx512,
         __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")},
        {"avx2", &lk_loops_avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
        {"baseline", &lk_loops_baseline, true},
    };
    const char *cap = getenv("LOCKSTEP_CPU_ISA");
    bool allowed = !cap || !*cap;
    lk_hint hint = {.wrong = allowed ? "" : cap};
    for (size_t i = 0; i < LK_COUNT(sets); i++) {
        allowed = allowed || strcmp(cap, sets[i].name) == 0;
        if (allowed && sets[i].present) {
            *loops = sets[i].loops;
            *hardware = lk_phrase_of("%s (%s)", processor_name().text, sets[i].name);
            return LK_OK;
        }
        lk_hint_offer(&hint, sets[i].name);
    }
    return lk_fail(LK_ERR_DEVICE, "LOCKSTEP_CPU_ISA is '%s'; %s", hint.wrong,
                   lk_hint_text(&hint).text);
}
