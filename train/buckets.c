#include "train/buckets.h"

/* A bucket closes at the first end of a tensor past this size. */
enum { BUCKET_BYTES = 1 << 20 };

/* A step may well touch most rows of a smaller table. */
enum { MANY_ROWS = 4096 };

/* With rows, every rank updates the whole model, so they must save a good part of the bytes. */
bool lk_buckets_refuse_rows(const lk_attr *distributed, const lk_flat *flat, const lk_plan *plan)
{
    int64_t in_large_tables = 0;
    bool has_rows = false;
    for (size_t i = 0; i < flat->tensors.count; i++) {
        int64_t rows = plan->ports.items[i].whole_rows;
        has_rows = has_rows || rows;
        in_large_tables += rows >= MANY_ROWS ? lk_range_size(flat->tensors.items[i].range) : 0;
    }
    return has_rows && lk_text_is(distributed, "sparse", "auto") &&
           in_large_tables < flat->count / 4;
}

lk_status lk_buckets_lay_out(lk_buckets *buckets, const lk_flat *flat, const lk_plan *plan,
                             bool joined)
{
    int64_t message_start = 0;
    bool is_open = false, message_is_open = false;
    for (size_t i = 0, steps = 0; i < flat->tensors.count; i++) {
        const lk_port *port = &plan->ports.items[i];
        lk_range range = flat->tensors.items[i].range;
        if (!is_open || port->whole_rows) {
            LK_TRY(LK_PUSH(buckets->ranges, range));
            LK_TRY(LK_PUSH(buckets->steps_before, 0));
        }
        if (!message_is_open || port->whole_rows) {
            message_start = range.first;
            buckets->messages++;
        }
        size_t last = buckets->ranges.count - 1;
        lk_range *bucket = &buckets->ranges.items[last];
        bucket->end = lk_round_up(range.end, LK_SPAN);
        steps = port->steps_before > steps ? port->steps_before : steps;
        buckets->steps_before.items[last] =
            joined && i + 1 == flat->tensors.count ? plan->steps.count : steps;
        if (port->whole_rows)
            LK_TRY(LK_PUSH(buckets->tables, (lk_table_of_rows){i, last, port->whole_rows}));
        message_is_open = !port->whole_rows &&
                          bucket->end - message_start < BUCKET_BYTES / lk_dtype_size(flat->dtype);
        is_open = joined ? !port->whole_rows : message_is_open;
    }
    return LK_OK;
}

void lk_buckets_free(lk_buckets *buckets)
{
    free(buckets->ranges.items);
    free(buckets->steps_before.items);
    free(buckets->tables.items);
}
