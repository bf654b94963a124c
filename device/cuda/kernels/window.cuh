/* Which cells a sliding window covers. The geometry `s` is a kernel's argument; or, in a generated
 * kernel, a constant Geometry, whose divisions then become products. */
#ifndef LK_DEVICE_CUDA_KERNELS_WINDOW_CUH
#define LK_DEVICE_CUDA_KERNELS_WINDOW_CUH

#include "device/cuda/kernels/values.cuh"

struct Geometry {
    LK_CUDA_SLIDING_FIELDS(int);
};

template <class Shape> using IndexOf = decltype(Shape::channels);

LK_DEVICE unsigned as_unsigned(int index)
{
    return (unsigned)index;
}

LK_DEVICE lk_u64 as_unsigned(long long index)
{
    return (lk_u64)index;
}

/* An element of [image, size[0], size[1], size[2], depth]. */
template <class Index> struct Place {
    Index image, at[3], channel;
};

/* Takes the last digit, to that base, off an index that is not negative. */
template <class Index> LK_DEVICE Index take_digit(Index &index, Index base)
{
    Index digit = (Index)(as_unsigned(index) % as_unsigned(base));
    index = (Index)(as_unsigned(index) / as_unsigned(base));
    return digit;
}

template <class Index>
LK_DEVICE Place<Index> place_of(Index index, const Index (&size)[3], Index depth = 1)
{
    Place<Index> place;
    place.channel = take_digit(index, depth);
    LK_FOR(i, 3)
        place.at[2 - i] = take_digit(index, size[2 - i]);
    place.image = index;
    return place;
}

/* The index of a cell, without its channel; -1 if it lies outside. */
template <class Index> LK_DEVICE Index cell_at(Place<Index> place, const Index (&size)[3])
{
    auto cell = as_unsigned(place.image);
    bool inside = true;
    LK_FOR(axis, 3) {
        inside &= as_unsigned(place.at[axis]) < as_unsigned(size[axis]);
        cell = cell * as_unsigned(size[axis]) + as_unsigned(place.at[axis]);
    }
    return inside ? (Index)cell : -1;
}

template <class Shape> LK_DEVICE IndexOf<Shape> taps_of(const Shape &s)
{
    return s.size[0] * s.size[1] * s.size[2];
}

/* The cell of x under a window's tap; -1 in the padding. */
template <class Shape, class Index>
LK_DEVICE Index cell_under(const Shape &s, Place<Index> window, const Index (&tap)[3])
{
    LK_FOR(axis, 3)
        window.at[axis] =
            window.at[axis] * s.stride[axis] - s.pad[axis] + tap[axis] * s.dilation[axis];
    return cell_at(window, s.in);
}

/* Calls visit(cell of x, tap) for each real cell of a window. */
template <class Shape, class Index, class Visit>
LK_DEVICE void each_cell_under(const Shape &s, Place<Index> window, Visit visit)
{
    Index at[3], tap = 0;
    for (at[0] = 0; at[0] < s.size[0]; at[0]++) {
        for (at[1] = 0; at[1] < s.size[1]; at[1]++) {
            for (at[2] = 0; at[2] < s.size[2]; at[2]++, tap++) {
                Index cell = cell_under(s, window, at);
                if (cell >= 0)
                    visit(cell, tap);
            }
        }
    }
}

/* Calls visit(cell of y, tap) for each window that covers a cell of x, in the order of y. */
template <class Shape, class Index, class Visit>
LK_DEVICE void each_window_over(const Shape &s, Place<Index> cell, Visit visit)
{
    Index last[3], rest[3], most_back[3], back[3];
    LK_FOR(axis, 3) {
        last[axis] = cell.at[axis] + s.pad[axis];
        if (last[axis] < 0)
            return;
        rest[axis] = take_digit(last[axis], s.stride[axis]);
        most_back[axis] = (s.size[axis] - 1) * s.dilation[axis] / s.stride[axis];
    }
    auto try_window = [&]() {
        Place<Index> window = cell, tap = {};
        bool on_a_tap = true;
        LK_FOR(axis, 3) {
            window.at[axis] = last[axis] - back[axis];
            tap.at[axis] = rest[axis] + back[axis] * s.stride[axis];
            on_a_tap &= s.dilation[axis] == 1 || take_digit(tap.at[axis], s.dilation[axis]) == 0;
        }
        Index output = cell_at(window, s.out), which = cell_at(tap, s.size);
        if (on_a_tap && output >= 0 && which >= 0)
            visit(output, which);
    };
    for (back[0] = most_back[0]; back[0] >= 0; back[0]--)
        for (back[1] = most_back[1]; back[1] >= 0; back[1]--)
            for (back[2] = most_back[2]; back[2] >= 0; back[2]--)
                try_window();
}

#endif
