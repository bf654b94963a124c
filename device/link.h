/* An entry of a sparse matrix. Kernels of every back end compile this, so it includes nothing. */
#ifndef LK_DEVICE_LINK_H
#define LK_DEVICE_LINK_H

typedef struct lk_link {
    long long index;
    double weight;
} lk_link;

#endif
