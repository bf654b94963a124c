#include "job/by_rank.h"

#include "base/file.h"

/* Not by getrusage(), which counts the process that started this one too. */
int64_t lk_peak_memory(void)
{
    static const char label[] = "\nVmHWM:";
    lk_bytes text = {0};
    bool is_read = lk_file_read("/proc/self/status", 1 << 16, &text) == LK_OK && text.count;
    const char *line = is_read ? memmem(text.items, text.count, label, strlen(label)) : NULL;
    int64_t kibibytes = line ? strtoll(line + strlen(label), NULL, 10) : 0;
    free(text.items);
    return kibibytes * 1024;
}

lk_status lk_uses_gather(lk_comm *comm, const lk_rank_use *own, lk_rank_use **all)
{
    lk_status status = lk_comm_agree(comm, LK_NEW(*all, lk_comm_size(comm)));
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, own, sizeof *own, *all);
    if (status != LK_OK) {
        free(*all);
        *all = NULL;
    }
    return status;
}

lk_status lk_uses_report(const lk_comm *comm, const lk_rank_use all[], int activities,
                         lk_attr *report)
{
    lk_attr *list, *entry, *seconds;
    LK_TRY(lk_attr_put(report, "by_rank", list = lk_attr_new(LK_ATTR_LIST)));
    for (int rank = 0; rank < lk_comm_size(comm); rank++) {
        const lk_rank_use *use = &all[rank];
        LK_TRY(lk_attr_append(list, entry = lk_attr_new(LK_ATTR_MAP)));
        LK_TRY(lk_attr_put(entry, "host", lk_attr_text(lk_comm_host(comm, rank))));
        LK_TRY(lk_attr_put(entry, "bytes_sent", lk_attr_int(use->bytes_sent)));
        LK_TRY(lk_attr_put(entry, "peak_memory", lk_attr_int(use->peak_memory)));
        LK_TRY(lk_attr_put(entry, "seconds", seconds = lk_attr_new(LK_ATTR_MAP)));
        for (int i = 0; i < activities; i++)
            LK_TRY(
                lk_attr_put(seconds, lk_time_name((lk_time_kind)i), lk_attr_real(use->seconds[i])));
    }
    return LK_OK;
}
