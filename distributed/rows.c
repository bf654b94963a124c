#include "distributed/rows.h"

#include "device/bound_map.h"

typedef LK_LIST(int64_t) integers;

typedef struct own_rows {
    integers rows;
    char *values;
    int64_t capacity;
} own_rows;

struct lk_rows {
    lk_rows_desc desc;
    lk_crew *crew;
    lk_comm *comm;
    int64_t width, row_bytes, most_turns, steps;
    lk_stripe stripe;
    double *marks; /* which spans of the sums are not zero: no pass goes over the whole table */
    lk_program admit, clear;
    own_rows *turns;

    /* What the hosts tell each other: `most_turns` counts a rank, and then as many row numbers as
     * the busiest has. */
    integers told, counts, all;

    /* These have room for so many rows of each rank. All ranks make them anew at the same step. */
    int64_t room;
    char *inbox;
    lk_row_term *terms, *staged; /* the latter pinned, for each lane */
    lk_transfer *transfers;      /* from each other rank, and to it */
    int64_t *sizes;
    lk_exchange *exchange;
    lk_program add;
};

static lk_status plan_marks(lk_rows *self)
{
    lk_dtype dtype = self->crew->flat->dtype;
    int64_t count = lk_range_size(self->stripe.range), spans = count / LK_SPAN;
    LK_TRY(lk_crew_allocate(self->crew, LK_FLOAT64, spans, &self->marks));
    LK_TRY(lk_crew_allocate(self->crew, LK_FLOAT64, spans, &self->stripe.touched));
    lk_bound_map bound;
    lk_map *map = &bound.map;
    lk_bound_map_init(&bound, LK_FLOAT64, spans);
    int mark = lk_bound_load(&bound, LK_FLOAT64, self->marks);
    int admitted = LK_MAP(map, MULTIPLY, mark, lk_bound_scalar(&bound, self->desc.accepted));
    lk_map_store(map, lk_bound_dense(&bound, LK_FLOAT64, self->stripe.touched), admitted);
    LK_TRY(lk_program_add_bound(&self->admit, &bound, NULL));

    lk_bound_map_init(&bound, dtype, count);
    map->guard_by_span = true;
    int zero = lk_map_constant(map, 0);
    lk_map_store(map, lk_bound_dense(&bound, dtype, self->stripe.sums), zero);
    LK_TRY(lk_program_add_bound(&self->clear, &bound, self->marks));
    return lk_program_add_zero(&self->clear, LK_FLOAT64, spans, self->marks, NULL);
}

lk_status lk_rows_create(const lk_rows_desc *desc, lk_rows **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_rows *self = *out;
    lk_crew *crew = self->crew = desc->crew;
    lk_range range = crew->flat->tensors.items[desc->table.tensor].range;
    self->desc = *desc;
    self->comm = crew->transport->comm;
    self->width = lk_range_size(range) / desc->table.rows;
    self->row_bytes = self->width * lk_dtype_size(crew->flat->dtype);
    self->most_turns = lk_ceil_div(crew->workers, lk_comm_size(self->comm));
    self->stripe = (lk_stripe){{range.first, lk_round_up(range.end, LK_SPAN)},
                               lk_element(desc->sums, crew->flat->dtype, range.first)};
    self->add.device = self->admit.device = self->clear.device = crew->device;
    LK_TRY(LK_NEW(self->turns, crew->turns));
    LK_TRY(LK_NEW(self->transfers, 2 * lk_comm_size(self->comm)));
    LK_TRY(LK_NEW(self->sizes, 2 * lk_comm_size(self->comm)));
    return plan_marks(self);
}

static void free_room(lk_rows *self)
{
    lk_device *device = self->crew->device;
    lk_exchange_destroy(self->exchange);
    lk_program_free(&self->add);
    lk_device_free(device, LK_MEMORY_DEVICE, self->inbox);
    lk_device_free(device, LK_MEMORY_DEVICE, self->terms);
    lk_device_free(device, LK_MEMORY_PINNED, self->staged);
    self->exchange = NULL;
    self->inbox = NULL;
    self->terms = self->staged = NULL;
}

void lk_rows_destroy(lk_rows *self)
{
    if (!self)
        return;
    free_room(self);
    lk_program_free(&self->admit);
    lk_program_free(&self->clear);
    for (int64_t turn = 0; self->turns && turn < self->crew->turns; turn++) {
        lk_device_free(self->crew->device, LK_MEMORY_DEVICE, self->turns[turn].values);
        free(self->turns[turn].rows.items);
    }
    free(self->turns);
    free(self->told.items);
    free(self->counts.items);
    free(self->all.items);
    free(self->transfers);
    free(self->sizes);
    free(self);
}

lk_stripe lk_rows_stripe(const lk_rows *self)
{
    return self->stripe;
}

lk_status lk_rows_take(lk_rows *self, int64_t turn, const int64_t numbers[], int64_t count,
                       void **values)
{
    own_rows *own = &self->turns[turn];
    LK_TRY(lk_device_reserve(self->crew->device, LK_MEMORY_DEVICE,
                             lk_size_mul(lk_max(count, 1), self->row_bytes), &own->values,
                             &own->capacity));
    LK_TRY(LK_RESERVE(own->rows, (size_t)count));
    for (own->rows.count = 0; own->rows.count < (size_t)count; own->rows.count++)
        own->rows.items[own->rows.count] = numbers[own->rows.count];
    *values = own->values;
    return LK_OK;
}

static int64_t count_of(const lk_rows *self, int64_t rank, int64_t turn)
{
    return self->counts.items[rank * self->most_turns + turn];
}

static int64_t total_of(const lk_rows *self, int64_t rank)
{
    int64_t total = 0;
    for (int64_t turn = 0; turn < self->most_turns; turn++)
        total += count_of(self, rank, turn);
    return total;
}

/* Fills what is told up to `count` numbers, and gathers every rank's. */
static lk_status tell(lk_rows *self, int64_t count, integers *all)
{
    int64_t ranks = lk_comm_size(self->comm), bytes = count * (int64_t)sizeof(int64_t);
    while (self->told.count < (size_t)count)
        LK_TRY(LK_PUSH(self->told, 0));
    self->told.count = 0;
    LK_TRY(LK_RESERVE(*all, (size_t)(ranks * count)));
    self->crew->transport->bytes_sent += bytes * (ranks - 1);
    return lk_comm_all_gather(self->comm, self->told.items, (size_t)bytes, all->items);
}

static lk_status gather_numbers(lk_rows *self, int64_t *busiest)
{
    const own_rows *first = self->turns, *end = first + self->crew->turns;
    for (const own_rows *own = first; own < end; own++)
        LK_TRY(LK_PUSH(self->told, (int64_t)own->rows.count));
    LK_TRY(tell(self, self->most_turns, &self->counts));
    *busiest = 1;
    for (int rank = 0; rank < lk_comm_size(self->comm); rank++)
        *busiest = lk_max(*busiest, total_of(self, rank));
    for (const own_rows *own = first; own < end; own++)
        for (size_t i = 0; i < own->rows.count; i++)
            LK_TRY(LK_PUSH(self->told, own->rows.items[i]));
    return tell(self, *busiest, &self->all);
}

static char *inbox_of(const lk_rows *self, int rank)
{
    return self->inbox + rank * self->room * self->row_bytes;
}

/* With the head, which holds their count. */
static int64_t terms_per_lane(const lk_rows *self)
{
    return lk_comm_size(self->comm) * self->room + 1;
}

static lk_status connect_ranks(lk_rows *self)
{
    int rank = lk_comm_rank(self->comm);
    int64_t bytes = self->room * self->row_bytes;
    size_t count = 0;
    for (int peer = 0; peer < lk_comm_size(self->comm); peer++) {
        if (peer == rank)
            continue;
        self->transfers[count++] = (lk_transfer){peer, true, inbox_of(self, peer), bytes};
        self->transfers[count++] = (lk_transfer){peer, false, inbox_of(self, rank), bytes};
    }
    return lk_exchange_create(self->crew->transport,
                              &(lk_exchange_desc){"the gradients' rows", self->transfers, count},
                              &self->exchange);
}

static lk_status make_room(lk_rows *self, int64_t busiest)
{
    lk_device *device = self->crew->device;
    free_room(self);
    self->room = busiest + busiest / 2;
    int64_t rows = terms_per_lane(self) - 1;
    int64_t term_bytes = terms_per_lane(self) * (int64_t)sizeof(lk_row_term);
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, lk_size_mul(rows, self->row_bytes),
                           &self->inbox));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, term_bytes, &self->terms));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_PINNED, self->desc.lanes * term_bytes, &self->staged));
    lk_kernel_desc add = {
        LK_KERNEL_ADD_ROWS, self->crew->flat->dtype,
        .row_sums = {rows, rows * self->width, self->desc.table.rows, self->width}};
    void *buffers[] = {self->terms, self->inbox, self->stripe.sums, self->marks,
                       self->desc.non_finite};
    LK_TRY(lk_program_add(&self->add, &add, buffers, LK_COUNT(buffers)));
    return connect_ranks(self);
}

/* Until plan_merges(), a term's `merges` holds its worker. */
static int64_t list_terms(const lk_rows *self, int64_t busiest, lk_row_term terms[])
{
    int ranks = lk_comm_size(self->comm);
    int64_t count = 0;
    for (int64_t rank = 0; rank < ranks; rank++) {
        int64_t first = lk_hosted(self->crew->workers, ranks, (lk_range){rank, rank + 1}).first;
        for (int64_t turn = 0, at = 0; turn < self->most_turns; turn++)
            for (int64_t end = at + count_of(self, rank, turn); at < end; at++)
                terms[count++] =
                    (lk_row_term){self->all.items[rank * busiest + at],
                                  (rank * self->room + at) * self->width, first + turn};
    }
    return count;
}

static int by_row_and_worker(const void *a, const void *b)
{
    const lk_row_term *first = a, *second = b;
    long long gap =
        first->row == second->row ? first->source - second->source : first->row - second->row;
    return (gap > 0) - (gap < 0);
}

/* Two workers' subtrees meet at the height of the highest bit in which their numbers differ. Among
 * the gaps that wait on the stack those bits differ too, so whole numbers can be compared. */
static void plan_merges(lk_row_term terms[], int64_t count)
{
    int64_t gaps[LK_CODEC_DEPTH];
    int waiting = 0;
    for (lk_row_term *term = terms; term < terms + count; term++) {
        bool is_last = term + 1 == terms + count || term[1].row != term->row;
        int64_t gap = is_last ? INT64_MAX : term->merges ^ term[1].merges;
        for (term->merges = 0; waiting && gaps[waiting - 1] < gap; waiting--)
            term->merges++;
        if (!is_last)
            gaps[waiting++] = gap;
    }
}

static lk_status send_terms(lk_rows *self, int64_t busiest)
{
    lk_row_term *head = self->staged + self->steps++ % self->desc.lanes * terms_per_lane(self);
    *head = (lk_row_term){list_terms(self, busiest, head + 1)};
    qsort(head + 1, (size_t)head->row, sizeof *head, by_row_and_worker);
    plan_merges(head + 1, head->row);
    lk_device *device = self->crew->device;
    return device->backend->copy(device, LK_STREAM_COMPUTE, LK_TO_DEVICE, self->terms, head,
                                 (head->row + 1) * (int64_t)sizeof *head);
}

static lk_status send_values(lk_rows *self)
{
    int rank = lk_comm_rank(self->comm);
    char *next = inbox_of(self, rank);
    for (own_rows *own = self->turns; own < self->turns + self->crew->turns; own++) {
        int64_t count = (int64_t)own->rows.count;
        LK_TRY(lk_crew_copy(self->crew, next, own->values, count * self->width));
        next += count * self->row_bytes;
        own->rows.count = 0;
    }
    for (int i = 0; i < 2 * (lk_comm_size(self->comm) - 1); i++) {
        const lk_transfer *transfer = &self->transfers[i];
        self->sizes[i] =
            total_of(self, transfer->incoming ? transfer->peer : rank) * self->row_bytes;
    }
    lk_exchange_resize(self->exchange, self->sizes);
    return lk_exchange_start(self->exchange);
}

lk_status lk_rows_start(lk_rows *self)
{
    int64_t busiest;
    LK_TRY(gather_numbers(self, &busiest));
    if (busiest > self->room)
        LK_TRY(make_room(self, busiest));
    LK_TRY(send_values(self));
    return send_terms(self, busiest);
}

lk_status lk_rows_finish(lk_rows *self)
{
    LK_TRY(lk_exchange_finish(self->exchange));
    return lk_program_run(&self->add);
}

lk_status lk_rows_admit(lk_rows *self)
{
    return lk_program_run(&self->admit);
}

lk_status lk_rows_clear(lk_rows *self)
{
    return lk_program_run(&self->clear);
}
