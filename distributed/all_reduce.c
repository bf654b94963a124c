/* The exact sum. Each rank updates only the stripes whose sums it holds, and then shares them,
 * which divides the learner's time and memory by the ranks. Within a host they read each other's
 * gradients where those lie, and may all have one copy of the parameters. After a native sum, it
 * holds them all.
 *
 * If the learner needs whole tensors, the ranks share the sums instead, and all update all. So they
 * do if some gradients come as rows, since sharing a table would cost what the rows have saved. */
#include "distributed/strategy.h"

#include "device/bound_map.h"
#include "distributed/pool.h"

/* Where a bucket goes: to a table's rows, or else into the dense sum. */
typedef struct route {
    lk_rows *rows;
    size_t dense_index;
} route;

typedef struct all_reduce {
    lk_crew crew;
    LK_LIST(route) routes;
    LK_LIST(lk_rows *) tables;
    LK_LIST(lk_range) dense;
    lk_sum *gradients, *pool; /* either may be NULL */
    LK_LIST(lk_stripe) stripes;
    lk_learner *learner;
    void *shared_sums; /* or NULL */
    lk_program post;   /* this rank's stripes into them */
} all_reduce;

static const lk_option options[] = {
    {"sparse", LK_OPTION_WORD, "auto", "how the gradients of embeddings travel", "auto rows dense"},
    {0},
};

static bool is_native(const lk_attr *distributed)
{
    return lk_text_is(distributed, "summation", "native");
}

static bool is_striped(const lk_strategy_desc *desc)
{
    return lk_comm_size(desc->transport->comm) > 1 && !is_native(desc->distributed);
}

static bool shares_sums(const lk_strategy_desc *desc)
{
    return desc->table_count || (is_striped(desc) && lk_learner_needs_whole(desc->learner));
}

static lk_strategy_need need(const lk_strategy_desc *desc)
{
    const lk_comm *comm = desc->transport->comm;
    int64_t workers = lk_get_int(desc->distributed, "workers");
    double states = lk_learner_state_count(desc->learner), held = states, dense = 1;
    if (shares_sums(desc))
        held += 1;
    else if (is_striped(desc))
        held /= (double)lk_min(workers, lk_comm_size(comm));
    for (size_t i = 0; i < desc->table_count; i++) {
        const lk_flat_tensor *tensor = &desc->flat->tensors.items[desc->tables[i].tensor];
        dense -= (double)lk_range_size(tensor->range) / (double)desc->flat->count;
    }
    return (lk_strategy_need){held + dense * lk_sum_copies(comm, workers), states};
}

/* Where the last bucket that is no table ends. */
static int64_t dense_end(const lk_strategy_desc *desc)
{
    size_t buckets = desc->bucket_count;
    for (size_t i = desc->table_count; i-- > 0 && desc->tables[i].bucket + 1 == buckets;)
        buckets--;
    return buckets ? desc->buckets[buckets - 1].end : 0;
}

static lk_strategy_sharing sharing(const lk_strategy_desc *desc)
{
    if (!is_striped(desc))
        return (lk_strategy_sharing){0};
    int64_t workers = lk_get_int(desc->distributed, "workers");
    int64_t bytes = lk_size_mul(dense_end(desc), lk_dtype_size(desc->flat->dtype));
    return (lk_strategy_sharing){lk_sum_common_bytes(desc->transport->comm, workers, bytes),
                                 !shares_sums(desc)};
}

/* The dense buckets take the first flags, and the tables the last. */
static lk_status add_table(all_reduce *self, const lk_strategy_desc *desc)
{
    double *non_finite = desc->non_finite + desc->bucket_count - 1 - self->tables.count;
    lk_rows_desc rows = {&self->crew, desc->tables[self->tables.count],
                         desc->lanes, self->shared_sums,
                         non_finite,  desc->scalars.accepted};
    LK_TRY(LK_PUSH(self->tables, NULL));
    lk_rows **made = &self->tables.items[self->tables.count - 1];
    LK_TRY(lk_rows_create(&rows, made));
    LK_TRY(LK_PUSH(self->stripes, lk_rows_stripe(*made)));
    return LK_PUSH(self->routes, (route){*made});
}

static lk_status add_dense(all_reduce *self, lk_range bucket)
{
    if (self->shared_sums)
        LK_TRY(LK_PUSH(self->stripes,
                       (lk_stripe){bucket, lk_element(self->shared_sums, self->crew.flat->dtype,
                                                      bucket.first)}));
    LK_TRY(LK_PUSH(self->routes, (route){NULL, self->dense.count}));
    return LK_PUSH(self->dense, bucket);
}

static lk_status route_buckets(all_reduce *self, const lk_strategy_desc *desc)
{
    for (size_t i = 0; i < desc->bucket_count; i++) {
        size_t table = self->tables.count;
        if (table < desc->table_count && desc->tables[table].bucket == i)
            LK_TRY(add_table(self, desc));
        else
            LK_TRY(add_dense(self, desc->buckets[i]));
    }
    return LK_OK;
}

/* Whether kernels may add a worker's gradients to the tree as they make them. */
static bool workers_add(const all_reduce *self)
{
    return self->crew.turns > 1 && self->crew.device->backend->takes_addends;
}

static lk_status create_sum(all_reduce *self, const lk_strategy_desc *desc)
{
    lk_dtype dtype = desc->flat->dtype;
    lk_sum_desc sum = {
        .transport = desc->transport,
        .what = "the gradients",
        .workers = self->crew.workers,
        .fan_in = (int)lk_get_int(desc->distributed, "fan_in"),
        .native = is_native(desc->distributed),
        .dtype = dtype,
        .buckets = self->dense.items,
        .bucket_count = self->dense.count,
        .replica = self->shared_sums ? self->shared_sums : desc->parameters,
        .replica_is_common = desc->parameters_are_common,
        .commons = desc->commons,
        .non_finite = desc->non_finite,
        .flat = workers_add(self) ? desc->flat : NULL,
    };
    LK_TRY(lk_sum_create(&sum, &self->gradients));
    for (size_t i = 0; i < self->dense.count; i++) {
        lk_stripe stripe = lk_sum_result(self->gradients, i);
        if (!self->shared_sums)
            LK_TRY(LK_PUSH(self->stripes, stripe));
        else if (lk_range_size(stripe.range))
            LK_TRY(lk_program_add_copy(&self->post, dtype, lk_range_size(stripe.range),
                                       lk_element(self->shared_sums, dtype, stripe.range.first),
                                       stripe.sums, NULL));
    }
    return LK_OK;
}

static lk_status create_learner(all_reduce *self, const lk_strategy_desc *desc)
{
    lk_learner_desc learner = {
        .settings = desc->learner,
        .device = desc->transport->device,
        .flat = desc->flat,
        .parameters = desc->parameters,
        .stripes = self->stripes.items,
        .stripe_count = self->stripes.count,
        .scalars = desc->scalars,
        .replicated = self->shared_sums || !is_striped(desc),
    };
    if (!learner.replicated)
        LK_TRY(lk_pool_create(desc->transport, (int)lk_get_int(desc->distributed, "fan_in"),
                              &learner, &self->pool));
    return lk_learner_create(&learner, desc->registry, &self->learner);
}

static lk_status create(const lk_strategy_desc *desc, lk_strategy **out)
{
    all_reduce *self;
    LK_TRY(LK_NEW(self, 1));
    *out = (lk_strategy *)self;
    self->crew = lk_crew_for(desc);
    self->post.device = self->crew.device;
    if (shares_sums(desc))
        LK_TRY(lk_crew_allocate(&self->crew, desc->flat->dtype, desc->flat->count,
                                &self->shared_sums));
    LK_TRY(route_buckets(self, desc));
    if (self->dense.count)
        LK_TRY(create_sum(self, desc));
    return create_learner(self, desc);
}

static void destroy(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    lk_learner_destroy(self->learner);
    lk_program_free(&self->post);
    lk_sum_destroy(self->pool);
    lk_sum_destroy(self->gradients);
    for (size_t i = 0; i < self->tables.count; i++)
        lk_rows_destroy(self->tables.items[i]);
    lk_crew_free(&self->crew);
    free(self->routes.items);
    free(self->tables.items);
    free(self->dense.items);
    free(self->stripes.items);
    free(self);
}

static lk_rows *rows_of(const lk_strategy *strategy, size_t table)
{
    return ((const all_reduce *)strategy)->tables.items[table];
}

static lk_turn turn_at(const lk_strategy *strategy, int64_t turn)
{
    const all_reduce *self = (const all_reduce *)strategy;
    if (!self->gradients)
        return (lk_turn){0};
    return (lk_turn){lk_sum_slot(self->gradients, turn),
                     self->dense.items[self->dense.count - 1].end,
                     .sum = workers_add(self) ? self->gradients : NULL};
}

static lk_status ready(lk_strategy *strategy, int64_t turn, size_t bucket)
{
    all_reduce *self = (all_reduce *)strategy;
    route way = self->routes.items[bucket];
    if (!way.rows)
        return lk_sum_ready(self->gradients, turn, way.dense_index);
    return turn + 1 == self->crew.turns ? lk_rows_start(way.rows) : LK_OK;
}

static lk_status for_tables(const all_reduce *self, lk_status (*call)(lk_rows *))
{
    for (size_t i = 0; i < self->tables.count; i++)
        LK_TRY(call(self->tables.items[i]));
    return LK_OK;
}

static lk_status combine(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    if (self->gradients)
        LK_TRY(lk_sum_finish(self->gradients));
    return for_tables(self, lk_rows_finish);
}

static lk_status apply(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    if (!self->shared_sums) {
        LK_TRY(lk_learner_update(self->learner));
        return lk_sum_share(self->gradients);
    }
    LK_TRY(lk_program_run(&self->post));
    if (self->gradients)
        LK_TRY(lk_sum_share(self->gradients));
    LK_TRY(for_tables(self, lk_rows_admit));
    LK_TRY(lk_learner_update(self->learner));
    return for_tables(self, lk_rows_clear);
}

const lk_strategy_def lk_strategy_all_reduce = {
    .name = "all_reduce",
    .options = options,
    .need = need,
    .sharing = sharing,
    .create = create,
    .destroy = destroy,
    .rows_of = rows_of,
    .turn_at = turn_at,
    .ready = ready,
    .combine = combine,
    .apply = apply,
};
