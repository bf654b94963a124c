/* Products and convolutions in true float32, tile by tile, as c [m, n] = a [m, k] b [n, k]'.
 * device/cuda/tiling.c generates a kernel for each tile and form.
 *
 * A form makes the matrices up as they are read: its a() and b() give the offset of a line's k-th
 * value, or -1 for a zero. */
#ifndef LK_DEVICE_CUDA_KERNELS_TILES_CUH
#define LK_DEVICE_CUDA_KERNELS_TILES_CUH

#include "device/cuda/kernels/epilogue.cuh"
#include "device/cuda/kernels/window.cuh"

enum { RUN = LK_CUDA_RUN };

typedef Run<float, RUN> Floats;

/* How a buffer is read: whether its neighbours lie along k, and whether in aligned runs. */
template <int buffer, bool along_depth, bool in_runs> struct Access {
    enum { BUFFER = buffer, ALONG_DEPTH = along_depth, IN_RUNS = in_runs };
};

/* LINES of an operand, over DEPTH values of k, on their way from memory to shared memory. */
template <class How, int LINES, int DEPTH> struct Panel {
    enum { RUNS = LINES * DEPTH / RUN, OWN = (RUNS + LK_CUDA_THREADS - 1) / LK_CUDA_THREADS };

    /* The spare run spreads a warp's transposing stores over all banks. */
    typedef Floats Shared[DEPTH][LINES / RUN + 1];

    Floats held[OWN];

    LK_DEVICE bool locate(int own, int &line, int &k)
    {
        unsigned run = own * LK_CUDA_THREADS + threadIdx.x;
        line = How::ALONG_DEPTH ? run / 2 % LINES : run % (LINES / RUN) * RUN;
        k = How::ALONG_DEPTH ? (run / (2 * LINES) * 2 + run % 2) * RUN : run / (LINES / RUN);
        return RUNS % LK_CUDA_THREADS == 0 || run < RUNS;
    }

    template <class Offset>
    __device__ __forceinline__ void fetch(const lk_cuda_args &args, int first_line, int lines,
                                          int first_k, int end_k, Offset offset)
    {
        const float *values = lk_buffer<float>(args, How::BUFFER);
        LK_FOR(own, OWN) {
            int line, k;
            bool wanted = locate(own, line, k);
            held[own] = {};
            LK_FOR(i, How::IN_RUNS ? 1 : RUN) {
                int at_line = first_line + line + (How::ALONG_DEPTH ? 0 : i);
                int at_k = first_k + k + (How::ALONG_DEPTH ? i : 0);
                int at = offset(at_line, at_k);
                if (!(wanted & (at_line < lines) & (at_k < end_k) & (at >= 0)))
                    continue;
                if (How::IN_RUNS)
                    held[own] = lk_load<float, RUN>(values + at);
                else
                    held[own].at[i] = values[at];
            }
        }
    }

    __device__ __forceinline__ void share(Shared &shared) const
    {
        LK_FOR(own, OWN) {
            int line, k;
            if (!locate(own, line, k))
                continue;
            if (!How::ALONG_DEPTH)
                shared[k][line / RUN] = held[own];
            LK_FOR(i, How::ALONG_DEPTH ? RUN : 0)
                shared[k + i][line / RUN].at[line % RUN] = held[own].at[i];
        }
    }
};

/* A block makes ROWS by COLUMNS of c, and a thread TALL by WIDE squares of RUN by RUN. Threads that
 * are left over form further teams, each of which takes a slice of every DEPTH values of k. */
template <int ROWS, int COLUMNS, int DEPTH, int TALL, int WIDE> struct Tile {
    enum {
        DOWN = ROWS / RUN / TALL,
        ACROSS = COLUMNS / RUN / WIDE,
        TEAM = DOWN * ACROSS,
        TEAMS = LK_CUDA_THREADS / TEAM,
        SLICE = DEPTH / TEAMS,
    };
    static_assert(TEAM * TEAMS == LK_CUDA_THREADS && SLICE * TEAMS == DEPTH, "all threads work");

    Floats sums[TALL][WIDE][RUN] = {};

    template <class A, class B> __device__ __forceinline__ void multiply(const A &a, const B &b)
    {
        int member = threadIdx.x % TEAM, first = threadIdx.x / TEAM * SLICE;
        LK_FOR(k, SLICE) {
            Floats left[TALL], right[WIDE];
            LK_FOR(i, TALL)
                left[i] = a[first + k][i * DOWN + member / ACROSS];
            LK_FOR(j, WIDE)
                right[j] = b[first + k][j * ACROSS + member % ACROSS];
            LK_FOR(i, TALL)
                LK_FOR(row, RUN)
                    LK_FOR(j, WIDE)
                        LK_FOR(column, RUN)
                            sums[i][j][row].at[column] = lk_fma(
                                left[i].at[row], right[j].at[column], sums[i][j][row].at[column]);
        }
    }

    /* Calls put(row, column, run) for the whole tile, after adding up the teams in their order. */
    template <class Put>
    __device__ __forceinline__ void deliver(Floats (&meeting)[RUN][LK_CUDA_THREADS], Put put)
    {
        LK_FOR(square, TALL * WIDE) {
            int i = square / WIDE, j = square % WIDE;
            auto put_own = [&](int member, int row, Floats run) {
                put((i * DOWN + member / ACROSS) * RUN + row, (j * ACROSS + member % ACROSS) * RUN,
                    run);
            };
            if (TEAMS == 1) {
                LK_FOR(row, RUN)
                    put_own(threadIdx.x, row, sums[i][j][row]);
                continue;
            }
            __syncthreads();
            LK_FOR(row, RUN)
                meeting[row][threadIdx.x] = sums[i][j][row];
            __syncthreads();
            for (int run = threadIdx.x; run < RUN * TEAM; run += LK_CUDA_THREADS) {
                Floats sum = meeting[run / TEAM][run % TEAM];
                LK_FOR(team, TEAMS - 1)
                    sum = sum + meeting[run / TEAM][(team + 1) * TEAM + run % TEAM];
                put_own(run % TEAM, run / TEAM, sum);
            }
        }
    }

    /* With several parts, each leaves its c in the workspace. */
    template <bool IN_RUNS>
    LK_DEVICE void store(const lk_cuda_args &args, int part, int line, int column, Floats run)
    {
        const lk_cuda_tile_args &size = args.fixed.tiles;
        bool whole = size.parts == 1;
        float *c = whole ? lk_buffer<float>(args, args.fixed.epilogue.output)
                         : static_cast<float *>(args.workspace) + part * size.m * size.n;
        c += line * size.n + column;
        if (IN_RUNS && column < size.n)
            lk_store(c, whole ? finished<float>(args, column, run) : run);
        LK_FOR(i, IN_RUNS ? 0 : RUN) {
            Run<float, 1> one = {run.at[i]};
            if (column + i < size.n)
                lk_store(c + i, whole ? finished<float>(args, column + i, one) : one);
        }
    }

    template <class HowA, class HowB, bool C_IN_RUNS, class Form>
    __device__ __forceinline__ void run(const lk_cuda_args &args, Form form)
    {
        Panel<HowA, ROWS, DEPTH> a;
        Panel<HowB, COLUMNS, DEPTH> b;
        __shared__ union {
            struct {
                typename decltype(a)::Shared left[2];
                typename decltype(b)::Shared right[2];
            } panels;
            Floats meeting[RUN][LK_CUDA_THREADS];
        } shared;

        const lk_cuda_tile_args &size = args.fixed.tiles;
        int part = (int)blockIdx.x;
        int first_column = take_digit(part, (size.n + COLUMNS - 1) / COLUMNS) * COLUMNS;
        int k_in_all = form.enter(size, part);
        int first_row = take_digit(part, (size.m + ROWS - 1) / ROWS) * ROWS;
        int k = part * size.part_length, end = k + size.part_length;
        end = end < k_in_all ? end : k_in_all;

        auto fetch = [&]() {
            a.fetch(args, first_row, size.m, k, end,
                    [&](int row, int at) { return form.a(size, row, at); });
            b.fetch(args, first_column, size.n, k, end,
                    [&](int column, int at) { return form.b(size, column, at); });
        };
        if (k < end)
            fetch();
        for (int side = 0; k < end; side = !side) {
            a.share(shared.panels.left[side]);
            b.share(shared.panels.right[side]);
            __syncthreads();
            k += DEPTH;
            fetch();
            multiply(shared.panels.left[side], shared.panels.right[side]);
        }
        deliver(shared.meeting, [&](int row, int column, Floats run) {
            int line = first_row + row < size.m ? form.line_of_c(first_row + row) : -1;
            if (line >= 0)
                store<C_IN_RUNS>(args, part, line, first_column + column, run);
        });
    }
};

/* What most forms share. */
struct OneProduct {
    /* Takes the form's own digits off the block's number, and returns the length of k. */
    __device__ int enter(const lk_cuda_tile_args &size, int &)
    {
        return size.k;
    }
    __device__ int line_of_c(int row) const
    {
        return row;
    }
};

template <bool A_ALONG_DEPTH, bool B_ALONG_DEPTH> struct Matrices : OneProduct {
    __device__ int a(const lk_cuda_tile_args &size, int row, int k) const
    {
        return A_ALONG_DEPTH ? row * size.k + k : k * size.m + row;
    }
    __device__ int b(const lk_cuda_tile_args &size, int column, int k) const
    {
        return B_ALONG_DEPTH ? column * size.k + k : k * size.n + column;
    }
};

/* Of x, unfolded into a row of [taps, channels] for each window. */
LK_DEVICE int patch_offset(const Geometry &s, int window, int within)
{
    Place<int> tap = place_of(within, s.size, s.channels);
    int cell = cell_under(s, place_of(window, s.out), tap.at);
    return cell < 0 ? -1 : cell * s.channels + tap.channel;
}

/* y [windows, filters], from x and the weight. */
struct Forward : Matrices<true, true> {
    Geometry s;
    __device__ __forceinline__ int a(const lk_cuda_tile_args &, int window, int within) const
    {
        return patch_offset(s, window, within);
    }
};

/* dweight [filters, taps and channels], from dy and x. */
struct WeightGradient : Matrices<false, false> {
    Geometry s;
    __device__ __forceinline__ int b(const lk_cuda_tile_args &, int within, int window) const
    {
        return patch_offset(s, window, within);
    }
};

/* dx [cells, channels], from dy and the weight. With a stride, which excludes a dilation, the cells
 * of each phase meet only some taps, and make a product of their own. */
struct InputGradient : OneProduct {
    Geometry s;
    int phase[3], first_tap[3], taps[3], last_window[3], cells[3];

    __device__ __forceinline__ int enter(const lk_cuda_tile_args &, int &block)
    {
        int k = s.filters;
        LK_FOR(axis, 3) {
            phase[axis] = take_digit(block, s.stride[axis]);
            last_window[axis] = phase[axis] + s.pad[axis];
            first_tap[axis] = take_digit(last_window[axis], s.stride[axis]);
            taps[axis] = (s.size[axis] - first_tap[axis] + s.stride[axis] - 1) / s.stride[axis];
            cells[axis] = (s.in[axis] + s.stride[axis] - 1) / s.stride[axis];
            k *= taps[axis];
        }
        return k;
    }
    __device__ __forceinline__ int a(const lk_cuda_tile_args &, int row, int k) const
    {
        Place<int> window = place_of(row, cells), tap = place_of(k, taps, s.filters);
        LK_FOR(axis, 3)
            window.at[axis] += last_window[axis] - tap.at[axis] * s.dilation[axis];
        int cell = cell_at(window, s.out);
        return cell < 0 ? -1 : cell * s.filters + tap.channel;
    }
    __device__ __forceinline__ int b(const lk_cuda_tile_args &, int channel, int k) const
    {
        Place<int> tap = place_of(k, taps, s.filters);
        int index = tap.channel;
        LK_FOR(axis, 3)
            index = index * s.size[axis] + first_tap[axis] + tap.at[axis] * s.stride[axis];
        return index * s.channels + channel;
    }
    __device__ __forceinline__ int line_of_c(int row) const
    {
        Place<int> cell = place_of(row, cells);
        LK_FOR(axis, 3)
            cell.at[axis] = cell.at[axis] * s.stride[axis] + phase[axis];
        return cell_at(cell, s.in);
    }
};

#endif
