/* Parameters with sizes that their first use decides. No op has a rule for that: the sizes of the
 * other operands are tried, the likeliest first, until its shape rule is content. */
#include "graph/inference.h"

enum { MAX_CHOICES = 24, MAX_OPEN = 4 };

lk_var lk_declare_parameter(lk_graph *graph, const char *name, lk_attr *attrs)
{
    lk_attr *shape = lk_attr_get(attrs, "shape");
    unsigned open = 0;
    for (size_t i = 0; i < lk_attr_count(shape) && i < LK_MAX_RANK; i++) {
        lk_attr *size = lk_attr_item(shape, i);
        if (size->kind == LK_ATTR_INT && size->integer == LK_FREE) {
            size->real = (double)(size->integer = 1);
            open |= 1U << i;
        }
    }
    lk_var parameter = lk_op_apply(graph, &lk_op_parameter, name, attrs, NULL, 0);
    if (!lk_poisoned(parameter))
        parameter->node->open_sizes = open;
    return parameter;
}

typedef struct open_size {
    int64_t *size;
    int64_t choices[MAX_CHOICES];
    int count, chosen;
} open_size;

static void offer(open_size *open, int64_t size)
{
    for (int i = 0; i < open->count; i++)
        if (open->choices[i] == size)
            return;
    if (size > 0 && open->count < MAX_CHOICES)
        open->choices[open->count++] = size;
}

/* First what broadcasting would put beside it, `back` axes from the last. */
static void list_choices(const lk_op_call *call, int back, open_size *open)
{
    for (int likeliest = 1; likeliest >= 0; likeliest--) {
        for (size_t i = 0; i < call->input_count; i++) {
            const lk_shape *shape = &call->inputs[i]->type.shape;
            if (call->inputs[i]->node->open_sizes)
                continue;
            if (likeliest && back <= shape->rank)
                offer(open, shape->dims[shape->rank - back]);
            for (int axis = shape->rank; !likeliest && axis-- > 0;)
                offer(open, shape->dims[axis]);
            if (!likeliest && !lk_has_free_axis(shape))
                offer(open, lk_shape_count(shape));
        }
    }
    for (size_t i = 0; i < call->attrs->children.count; i++)
        if (call->attrs->children.items[i]->kind == LK_ATTR_INT)
            offer(open, call->attrs->children.items[i]->integer);
}

static lk_status list_open(const lk_op_call *call, open_size open[], int *count)
{
    for (size_t i = 0; i < call->input_count; i++) {
        lk_var x = call->inputs[i];
        for (int axis = 0; axis < x->type.shape.rank; axis++) {
            if (!(x->node->open_sizes >> axis & 1))
                continue;
            if (*count == MAX_OPEN)
                return lk_fail(LK_ERR_SHAPE, "one op can decide up to %d sizes of its parameters",
                               MAX_OPEN);
            open[*count] = (open_size){&x->type.shape.dims[axis]};
            list_choices(call, x->type.shape.rank - axis, &open[*count]);
            if (!open[(*count)++].count)
                return lk_fail(LK_ERR_SHAPE, "nothing here tells the open size of '%s'; give it",
                               x->node->name);
        }
    }
    return LK_OK;
}

static bool choose_next(open_size open[], int count)
{
    for (int i = 0; i < count; i++) {
        if (++open[i].chosen < open[i].count)
            return true;
        open[i].chosen = 0;
    }
    return false;
}

static lk_status fix_sizes(const lk_op_call *call)
{
    for (size_t i = 0; i < call->input_count; i++) {
        lk_node *node = call->inputs[i]->node;
        if (node->open_sizes)
            LK_TRY(lk_attr_put(node->attrs, "shape", lk_attr_shape(&node->outputs[0].type.shape)));
        node->open_sizes = 0;
    }
    return LK_OK;
}

lk_var lk_add_inferring(const lk_op_call *call)
{
    open_size open[MAX_OPEN];
    int count = 0;
    lk_status status = list_open(call, open, &count);
    lk_var result = status == LK_OK ? NULL : lk_poison(call->graph, status), likeliest = result;
    for (bool more = status == LK_OK; more;
         more = lk_poisoned(result) && choose_next(open, count)) {
        for (int i = 0; i < count; i++)
            *open[i].size = open[i].choices[open[i].chosen];
        result = lk_op_add_whole(call, call->inputs, call->input_count);
        likeliest = likeliest ? likeliest : result;
    }
    if (!lk_poisoned(result))
        return (status = fix_sizes(call)) == LK_OK ? result : lk_poison(call->graph, status);
    for (int i = 0; i < count; i++)
        *open[i].size = 1;
    return likeliest;
}
