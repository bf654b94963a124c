/* The quantized sum, in two stages with error feedback.
 *
 * 1. Each worker adds its residual to its vector, and codes that. Every stripe of the code goes to
 *    the stripe's owner, who decodes all workers' codes and adds them along the tree.
 * 2. The owner adds the sum's own residual, codes that, and sends it to all. Every rank, the owner
 *    too, decodes the same bytes.
 *
 * Spans are coded alone, so it does not matter where stripes end. Encoding leaves the old residual
 * in place of the vector, and that is put back unless the round counts: so the usual round copies
 * nothing. */
#include "device/bound_map.h"
#include "distributed/merger.h"

_Static_assert((int)LK_SPAN == (int)LK_CODEC_SPAN, "stripes and tensors hold whole spans");
_Static_assert(LK_MAX_WORKERS < 1 << LK_CODEC_DEPTH, "one kernel adds all workers' codes");

/* Smaller tensors travel exact: they cost few bytes, and suffer most. */
enum { LEAST_CODED = 4096 };

/* Its ranges count spans. */
typedef struct bucket {
    lk_range spans, stripe;
    char *inbox;            /* the stripe's code from each worker */
    void *sums, *residual;  /* of the stripe */
    lk_program *encode;     /* for each turn */
    lk_program add, decode; /* the owner's part, and everyone's */
    lk_exchange *gather, *share;
} bucket;

typedef LK_LIST(lk_transfer) transfers;

typedef struct coded_merger {
    lk_merger merger;
    lk_merger_desc desc;
    lk_crew *crew;
    lk_dtype dtype;
    int rank, rank_count;
    lk_span_code *table, *table_on_device; /* with one more row, for the end */
    void **residuals, **outboxes;          /* for each turn */
    char *sum_code;
    bucket *buckets;
    double *undone; /* whether this round does not count */
    lk_program judge, discard, undo;
    transfers planned;
} coded_merger;

static bool is_coded(const lk_flat_tensor *tensor)
{
    return lk_range_size(tensor->range) >= LEAST_CODED;
}

static int64_t code_bytes(const coded_merger *self, lk_range spans)
{
    return self->table[spans.end].offset - self->table[spans.first].offset;
}

static char *code_at(const coded_merger *self, void *code, lk_range spans)
{
    return (char *)code + self->table[spans.first].offset;
}

static void *values_at(const coded_merger *self, void *values, lk_range spans)
{
    return lk_element(values, self->dtype, spans.first * LK_SPAN);
}

static lk_range values_of(lk_range spans)
{
    return (lk_range){spans.first * LK_SPAN, spans.end * LK_SPAN};
}

/* Ranks without workers own nothing. */
static lk_range stripe_of(const coded_merger *self, const bucket *b, int rank)
{
    int64_t owners = lk_min(self->rank_count, self->crew->workers), count = lk_range_size(b->spans);
    return (lk_range){b->spans.first + lk_part_start(count, owners, lk_min(rank, owners)),
                      b->spans.first + lk_part_start(count, owners, lk_min(rank + 1, owners))};
}

static lk_status write_table(coded_merger *self)
{
    const lk_flat *flat = self->crew->flat;
    int bits = (int)lk_get_int(self->desc.distributed, "bits");
    int64_t spans = flat->count / LK_SPAN, bytes = (spans + 1) * (int64_t)sizeof(lk_span_code);
    LK_TRY(LK_NEW(self->table, spans + 1));
    for (size_t i = 0; i < flat->tensors.count; i++) {
        const lk_flat_tensor *tensor = &flat->tensors.items[i];
        for (int64_t at = tensor->range.first; at < tensor->range.end; at += LK_SPAN) {
            lk_span_code *span = &self->table[at / LK_SPAN];
            span->count = (int)lk_min(LK_SPAN, tensor->range.end - at);
            span->bits = is_coded(tensor) ? bits : 0;
        }
    }
    for (lk_span_code *span = self->table; span < self->table + spans; span++)
        span[1].offset = span->offset + lk_span_code_bytes(*span, lk_dtype_size(self->dtype));
    LK_TRY(lk_crew_allocate(self->crew, LK_INT64, bytes / 8, &self->table_on_device));
    return lk_device_write(self->crew->device, self->table_on_device, self->table, bytes);
}

/* The buffers start at the spans. */
static lk_status add_encode(const coded_merger *self, lk_program *program, lk_range spans,
                            void *residual, void *values, void *code)
{
    lk_kernel_desc desc = {LK_KERNEL_ENCODE, self->dtype,
                           .codec = {lk_range_size(spans), code_bytes(self, spans), 1}};
    void *buffers[] = {self->table_on_device + spans.first, self->desc.weight, residual, values,
                       code};
    return lk_program_add(program, &desc, buffers, LK_COUNT(buffers));
}

static lk_status add_decode(const coded_merger *self, lk_program *program, lk_range spans,
                            int64_t sources, void *codes, void *values)
{
    lk_kernel_desc desc = {LK_KERNEL_DECODE, self->dtype,
                           .codec = {lk_range_size(spans), code_bytes(self, spans), sources}};
    void *buffers[] = {self->table_on_device + spans.first, codes, values};
    return lk_program_add(program, &desc, buffers, LK_COUNT(buffers));
}

static lk_status plan_workers(coded_merger *self, bucket *b)
{
    LK_TRY(LK_NEW(b->encode, self->crew->turns));
    for (int64_t turn = 0; turn < lk_range_size(self->crew->own); turn++) {
        void *vector = values_at(self, self->desc.vectors[turn], b->spans);
        void *residual = values_at(self, self->residuals[turn], b->spans);
        b->encode[turn].device = self->crew->device;
        LK_TRY(add_encode(self, &b->encode[turn], b->spans, residual, vector,
                          code_at(self, self->outboxes[turn], b->spans)));
        LK_TRY(lk_program_add_copy(&self->undo, self->dtype, lk_range_size(values_of(b->spans)),
                                   residual, vector, self->undone));
    }
    return LK_OK;
}

/* A value that is not finite spoils its span's levels, and so the residual of the sum. */
static lk_status plan_owner(coded_merger *self, bucket *b, double *non_finite)
{
    lk_crew *crew = self->crew;
    int64_t count = lk_range_size(values_of(b->stripe));
    if (!count)
        return LK_OK;
    LK_TRY(lk_crew_allocate(crew, LK_INT64, crew->workers * code_bytes(self, b->stripe) / 8,
                            &b->inbox));
    LK_TRY(lk_crew_allocate(crew, self->dtype, count, &b->sums));
    LK_TRY(lk_crew_allocate(crew, self->dtype, count, &b->residual));
    LK_TRY(add_decode(self, &b->add, b->stripe, crew->workers, b->inbox, b->sums));
    LK_TRY(add_encode(self, &b->add, b->stripe, b->residual, b->sums,
                      code_at(self, self->sum_code, b->stripe)));
    if (non_finite)
        LK_TRY(lk_program_add_reduce(&b->add, LK_REDUCE_NON_FINITE, self->dtype, count, b->residual,
                                     non_finite));
    return lk_program_add_copy(&self->undo, self->dtype, count, b->residual, b->sums, self->undone);
}

static lk_status plan_transfer(coded_merger *self, int peer, bool incoming, void *code,
                               lk_range spans)
{
    if (peer == self->rank || !lk_range_size(spans))
        return LK_OK;
    return LK_PUSH(self->planned, (lk_transfer){peer, incoming, code, code_bytes(self, spans)});
}

static lk_status make_exchange(coded_merger *self, lk_exchange **out)
{
    lk_exchange_desc desc = {self->desc.what, self->planned.items, self->planned.count};
    self->planned.count = 0;
    return lk_exchange_create(self->crew->transport, &desc, out);
}

static char *inbox_of(const coded_merger *self, const bucket *b, int64_t worker)
{
    return b->inbox + worker * code_bytes(self, b->stripe);
}

static lk_status plan_exchanges(coded_merger *self, bucket *b)
{
    const lk_crew *crew = self->crew;
    for (int peer = 0; peer < self->rank_count; peer++) {
        lk_range theirs = stripe_of(self, b, peer);
        lk_range hosted = lk_hosted(crew->workers, self->rank_count, (lk_range){peer, peer + 1});
        for (int64_t worker = hosted.first; b->inbox && worker < hosted.end; worker++)
            LK_TRY(plan_transfer(self, peer, true, inbox_of(self, b, worker), b->stripe));
        for (int64_t turn = 0; turn < lk_range_size(crew->own); turn++)
            LK_TRY(plan_transfer(self, peer, false, code_at(self, self->outboxes[turn], theirs),
                                 theirs));
    }
    LK_TRY(make_exchange(self, &b->gather));
    for (int peer = 0; peer < self->rank_count; peer++) {
        lk_range theirs = stripe_of(self, b, peer);
        LK_TRY(plan_transfer(self, peer, true, code_at(self, self->sum_code, theirs), theirs));
        LK_TRY(
            plan_transfer(self, peer, false, code_at(self, self->sum_code, b->stripe), b->stripe));
    }
    return make_exchange(self, &b->share);
}

static lk_status plan_bucket(coded_merger *self, size_t index)
{
    lk_range range = self->desc.buckets[index];
    bucket *b = &self->buckets[index];
    b->spans = (lk_range){range.first / LK_SPAN, range.end / LK_SPAN};
    b->stripe = stripe_of(self, b, self->rank);
    b->add.device = b->decode.device = self->crew->device;
    LK_TRY(plan_workers(self, b));
    LK_TRY(plan_owner(self, b, self->desc.non_finite ? self->desc.non_finite + index : NULL));
    LK_TRY(add_decode(self, &b->decode, b->spans, 1, code_at(self, self->sum_code, b->spans),
                      values_at(self, self->desc.vectors[0], b->spans)));
    return plan_exchanges(self, b);
}

static lk_status register_residuals(const coded_merger *self, const lk_flat_tensor *tensor)
{
    const lk_crew *crew = self->crew;
    LK_TRY(lk_crew_register(crew, "residual/", tensor->name, self->dtype, tensor->range,
                            self->residuals));
    lk_state *state;
    LK_TRY(lk_crew_register_tensor(crew, "residual", tensor, &state));
    for (size_t i = 0; i < self->desc.bucket_count; i++) {
        const bucket *b = &self->buckets[i];
        lk_range stripe = values_of(b->stripe), held = lk_overlap(stripe, tensor->range);
        if (lk_range_size(held))
            LK_TRY(LK_PUSH(
                state->pieces,
                (lk_piece){held.first - tensor->range.first, lk_range_size(held),
                           lk_element(b->residual, self->dtype, held.first - stripe.first)}));
    }
    return LK_OK;
}

/* Without `accepted`, the round does not count. */
static lk_status plan_verdict(coded_merger *self, lk_program *program, double *accepted)
{
    lk_bound_map bound;
    lk_bound_map_init(&bound, LK_FLOAT64, 1);
    int zero = lk_map_constant(&bound.map, 0);
    int counts = accepted ? lk_bound_scalar(&bound, accepted) : zero;
    int undone = LK_MAP(&bound.map, EQUAL, counts, zero);
    lk_map_store(&bound.map, lk_bound_dense(&bound, LK_FLOAT64, self->undone), undone);
    return lk_program_add_bound(program, &bound, NULL);
}

static lk_status set_up(coded_merger *self)
{
    lk_crew *crew = self->crew;
    const lk_flat *flat = crew->flat;
    LK_TRY(write_table(self));
    int64_t words = code_bytes(self, (lk_range){0, flat->count / LK_SPAN}) / 8;
    LK_TRY(lk_crew_allocate_each(crew, self->dtype, flat->count, &self->residuals));
    LK_TRY(lk_crew_allocate_each(crew, LK_INT64, words, &self->outboxes));
    LK_TRY(lk_crew_allocate(crew, LK_INT64, words, &self->sum_code));
    LK_TRY(lk_crew_allocate(crew, LK_FLOAT64, 1, &self->undone));
    LK_TRY(plan_verdict(self, &self->judge, self->desc.accepted));
    LK_TRY(plan_verdict(self, &self->discard, NULL));
    LK_TRY(LK_NEW(self->buckets, self->desc.bucket_count));
    for (size_t i = 0; i < self->desc.bucket_count; i++)
        LK_TRY(plan_bucket(self, i));
    for (size_t i = 0; i < flat->tensors.count; i++)
        if (is_coded(&flat->tensors.items[i]))
            LK_TRY(register_residuals(self, &flat->tensors.items[i]));
    return LK_OK;
}

static lk_status ready(lk_merger *merger, int64_t turn, size_t index)
{
    coded_merger *self = (coded_merger *)merger;
    const lk_crew *crew = self->crew;
    const bucket *b = &self->buckets[index];
    LK_TRY(lk_program_run(&b->encode[turn]));
    if (b->inbox)
        LK_TRY(crew->device->backend->copy(crew->device, LK_STREAM_COMPUTE, LK_ON_DEVICE,
                                           inbox_of(self, b, crew->own.first + turn),
                                           code_at(self, self->outboxes[turn], b->stripe),
                                           code_bytes(self, b->stripe)));
    return turn + 1 == crew->turns ? lk_exchange_start(b->gather) : LK_OK;
}

/* The sums' codes travel beside the vote. */
static lk_status finish(lk_merger *merger)
{
    coded_merger *self = (coded_merger *)merger;
    for (const bucket *b = self->buckets; b < self->buckets + self->desc.bucket_count; b++) {
        LK_TRY(lk_exchange_finish(b->gather));
        LK_TRY(lk_program_run(&b->add));
        LK_TRY(lk_exchange_start(b->share));
    }
    return LK_OK;
}

static lk_status deliver(lk_merger *merger, bool counts)
{
    coded_merger *self = (coded_merger *)merger;
    LK_TRY(lk_program_run(counts ? &self->judge : &self->discard));
    LK_TRY(lk_program_run(&self->undo));
    for (const bucket *b = self->buckets; b < self->buckets + self->desc.bucket_count; b++) {
        LK_TRY(lk_exchange_finish(b->share));
        LK_TRY(lk_program_run(&b->decode));
    }
    return LK_OK;
}

static void destroy(lk_merger *merger)
{
    coded_merger *self = (coded_merger *)merger;
    for (size_t i = 0; self->buckets && i < self->desc.bucket_count; i++) {
        bucket *b = &self->buckets[i];
        lk_exchange_destroy(b->gather);
        lk_exchange_destroy(b->share);
        for (int64_t turn = 0; b->encode && turn < self->crew->turns; turn++)
            lk_program_free(&b->encode[turn]);
        free(b->encode);
        lk_program_free(&b->add);
        lk_program_free(&b->decode);
    }
    lk_program_free(&self->judge);
    lk_program_free(&self->discard);
    lk_program_free(&self->undo);
    free(self->planned.items);
    free(self->buckets);
    free(self->table);
    free(self);
}

lk_status lk_coded_merger_create(const lk_merger_desc *desc, lk_merger **out)
{
    static const lk_merger_ops ops = {destroy, ready, finish, deliver};
    lk_crew *crew = desc->crew;
    const lk_comm *comm = crew->transport->comm;
    coded_merger *self;
    LK_TRY(LK_NEW(self, 1));
    *self = (coded_merger){
        {&ops}, *desc, crew, crew->flat->dtype, lk_comm_rank(comm), lk_comm_size(comm)};
    self->judge.device = self->discard.device = self->undo.device = crew->device;
    *out = &self->merger;
    return set_up(self);
}

double lk_coded_merger_copies(const lk_comm *comm, const lk_attr *distributed)
{
    int64_t workers = lk_get_int(distributed, "workers");
    double turns = (double)lk_turns(comm, workers);
    double stripe = 1 / (double)lk_min(workers, lk_comm_size(comm));
    double code = (double)lk_get_int(distributed, "bits") / 32;
    return turns + 2 * stripe + code * (turns + (double)workers * stripe + 1);
}
