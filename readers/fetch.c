#include "readers/fetch.h"

static lk_status gather(const lk_fetcher *f, int index)
{
    const lk_field *field = &lk_facts_of(f->data)->fields[index];
    lk_value *value = &f->values[index];
    lk_samples_clear(value);
    value->dtype = field->dtype;
    value->shape = field->shape;
    value->sparse = lk_field_is_read_sparse(field);
    for (size_t item = 0; item < f->list.count; item++) {
        LK_TRY(lk_rows_append(lk_loader_rows(f->loader, item, index), value));
        if (field->axis)
            LK_TRY(lk_samples_end_sequence(value));
    }
    return LK_OK;
}

lk_status lk_fetch(lk_fetcher *f, int64_t first, int64_t count)
{
    const lk_dataset_facts *facts = lk_facts_of(f->data);
    if (!f->values)
        LK_TRY(LK_NEW(f->values, facts->field_count));
    if (!f->loader)
        LK_TRY(lk_loader_create(facts->threads, &f->loader));
    f->list.count = 0;
    for (int64_t i = 0; i < count; i++)
        LK_TRY(LK_PUSH(f->list, (lk_dealt){{lk_order_at(&f->order, first + i), 0, LK_TOO_LARGE}}));
    LK_TRY(lk_loader_start(f->loader, f->data, f->list.items, f->list.count,
                           (lk_draw){f->order.epoch}));
    LK_TRY(lk_loader_finish(f->loader));
    for (size_t i = 0; i < facts->field_count; i++)
        LK_TRY(gather(f, (int)i));
    return LK_OK;
}

void lk_fetcher_free(lk_fetcher *f)
{
    lk_loader_destroy(f->loader);
    for (size_t i = 0; f->values && i < lk_facts_of(f->data)->field_count; i++)
        lk_samples_free(&f->values[i]);
    free(f->values);
    free(f->list.items);
}

lk_status lk_fetch_all(const lk_dataset *data, int64_t limit,
                       lk_status (*each)(void *user, const lk_value values[]), void *user)
{
    enum { RUN = 64 };
    lk_fetcher fetcher = {data};
    lk_status status = LK_OK;
    limit = lk_min(limit, lk_facts_of(data)->sequences);
    for (int64_t first = 0; status == LK_OK && first < limit; first += RUN)
        if ((status = lk_fetch(&fetcher, first, lk_min(RUN, limit - first))) == LK_OK)
            status = each(user, fetcher.values);
    lk_fetcher_free(&fetcher);
    return status;
}
