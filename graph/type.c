/* The sizes of a type. */
#include "graph/graph.h"

int lk_type_dims(const lk_type *type, const lk_sizes *sizes, int64_t dims[LK_MAX_DIMS])
{
    dims[0] = type->rows ? lk_size_of(sizes, type->rows) : 1;
    for (int i = 0; i < type->shape.rank; i++)
        dims[1 + i] = lk_size_of(sizes, type->shape.dims[i]);
    return 1 + type->shape.rank;
}

int64_t lk_type_count(const lk_type *type, const lk_sizes *sizes)
{
    int64_t dims[LK_MAX_DIMS], count = 1;
    for (int i = lk_type_dims(type, sizes, dims); i-- > 0;)
        count = lk_size_mul(count, dims[i]);
    return count;
}

int64_t lk_type_bytes(const lk_type *type, const lk_sizes *sizes)
{
    return lk_size_mul(lk_type_count(type, sizes), lk_dtype_size(type->dtype));
}

bool lk_same_extent(const lk_type *a, const lk_type *b)
{
    return a->rows == b->rows && lk_shape_equal(&a->shape, &b->shape);
}

bool lk_has_free_axis(const lk_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return true;
    return false;
}

int64_t lk_side_rows(lk_side side, const lk_sizes *sizes)
{
    int64_t rows = side.dim ? lk_size_of(sizes, side.dim) : 1;
    return side.order == LK_GRID ? lk_size_mul(rows, lk_size_of(sizes, LK_BATCH)) : rows;
}

lk_status lk_sample_size(lk_graph *graph, const lk_shape *shape, lk_dim *size)
{
    *size = 1;
    for (int i = 0; i < shape->rank; i++)
        LK_TRY(lk_dim_product(&graph->terms, *size, shape->dims[i], size));
    return LK_OK;
}

static void mark(lk_dim dim, bool used[])
{
    if (dim < 0)
        used[-1 - dim] = true;
}

void lk_node_mark_terms(const lk_node *node, bool used[])
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const lk_type *type = i < node->input_count ? &node->inputs[i]->type
                                                    : &node->outputs[i - node->input_count].type;
        mark(type->rows, used);
        for (int axis = 0; axis < type->shape.rank; axis++)
            mark(type->shape.dims[axis], used);
        if (i < node->input_count) /* a constant is part of the map that reads it */
            mark(node->inputs[i]->node->args.size, used);
    }
    mark(node->args.size, used);
}
