/* Brings a rank's parts of each minibatch to its device, beside the step before. */
#ifndef LK_TRAIN_FEED_H
#define LK_TRAIN_FEED_H

#include "device/device.h"
#include "graph/plan.h"
#include "learners/flat.h"
#include "readers/dataset.h"
#include "readers/order.h"

/* The host queues a step while the one before still runs, so what they use comes in two lanes. */
enum { LK_LANES = 2 };

typedef struct lk_minibatch {
    lk_order order;
    lk_range places; /* in that order */
    int64_t step;    /* from 0; it keys the random ops */
} lk_minibatch;

typedef struct lk_feed_port {
    size_t port;
    int field; /* -1 for the clock */
    int64_t offset, sample_bytes;
} lk_feed_port;

/* Starts zeroed. Each worker has a block of its own, so its addresses are aligned on any rank. */
typedef struct lk_feed {
    const lk_dataset *data;
    int64_t workers;
    lk_range own;
    LK_LIST(lk_feed_port) ports;
    int64_t block_bytes;
    lk_device *device;
    char *staged[LK_LANES], *arrived[LK_LANES];
    lk_event *copied;
} lk_feed;

/* `largest_part` is the most samples that a worker will get. */
lk_status lk_feed_lay_out(lk_feed *feed, const lk_plan *plan, int64_t largest_part);
int64_t lk_feed_bytes(const lk_feed *feed); /* on the device; the host needs as much */
lk_status lk_feed_allocate(lk_feed *feed, lk_device *device);
void lk_feed_free(lk_feed *feed);

/* The lane's previous step must be complete. The compute stream's later work sees the samples. */
lk_status lk_feed_send(lk_feed *feed, int lane, const lk_minibatch *minibatch);

/* Points the plan's ports at a turn's block, and returns its number of samples, which may be 0. */
int64_t lk_feed_attach(const lk_feed *feed, int lane, int64_t turn, const lk_minibatch *minibatch,
                       void *ports[]);

#endif
