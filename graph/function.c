/* Users' functions. Each is an op whose composition is a primitive on the host. */
#include "lockstep/function.h"

#include "base/json.h"
#include "graph/ops/host.h"
#include "graph/user_ops.h"

#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_FUNCTIONS = 1024, MAX_INPUTS = LK_MAX_PRIMITIVE_INPUTS - 3, MAX_ATTRIBUTES = 32 };

typedef struct user_op {
    lk_op_def op; /* first, so that a call leads here */
    lk_function function;
    lk_attr *defaults;
    lk_option options[MAX_ATTRIBUTES + 1];
} user_op;

struct lk_invocation {
    const user_op *own;
    const lk_attr *attrs;
    const lk_value *inputs;
};

/* They are only appended, and never freed, so readers need no lock. */
static user_op *registered[MAX_FUNCTIONS];
static atomic_size_t registered_count;

size_t lk_user_op_count(void)
{
    return atomic_load(&registered_count);
}

const lk_op_def *lk_user_op_at(size_t index)
{
    return &registered[index]->op;
}

const lk_value *lk_invocation_input(const lk_invocation *call, size_t index)
{
    return call && index < call->own->function.inputs ? &call->inputs[index] : NULL;
}

const void *lk_invocation_data(const lk_invocation *call, size_t index)
{
    const lk_value *input = lk_invocation_input(call, index);
    return input ? input->borrowed : NULL;
}

double lk_invocation_number(const lk_invocation *call, const char *attribute)
{
    const lk_attr *found = call && attribute ? lk_attr_get(call->attrs, attribute) : NULL;
    return !found ? 0 : found->kind == LK_ATTR_BOOL ? (double)found->integer : found->real;
}

const char *lk_invocation_text(const lk_invocation *call, const char *attribute)
{
    return call && attribute ? lk_get_text(call->attrs, attribute) : NULL;
}

void *lk_invocation_user(const lk_invocation *call)
{
    return call ? call->own->function.user : NULL;
}

lk_status lk_failure(lk_status status, const char *message)
{
    return lk_fail(status, "%s", message ? message : "it failed");
}

/* For a rule that fails without a word. */
static void expect_silence(const char *rule)
{
    lk_error_set(NULL, "its %s rule failed", rule);
}

static lk_invocation invocation_of(const lk_host_call *call)
{
    return (lk_invocation){(const user_op *)call->node->args.owner->op, call->attrs, call->inputs};
}

static lk_status run_forward(const lk_host_call *call)
{
    lk_invocation invocation = invocation_of(call);
    expect_silence("forward");
    return invocation.own->function.forward(&invocation, call->results[0], call->results[1]);
}

/* Its inputs are the function's, its two outputs and the result's gradient. Bit i of the key says
 * that the next of its own outputs is the gradient of input i. */
static lk_status run_backward(const lk_host_call *call)
{
    lk_invocation invocation = invocation_of(call);
    size_t count = invocation.own->function.inputs;
    void *gradients[MAX_INPUTS] = {0};
    for (size_t i = 0, next = 0; i < count; i++)
        gradients[i] = call->node->args.key >> i & 1 ? call->results[next++] : NULL;
    const lk_value *more = call->inputs + count;
    expect_silence("backward");
    return invocation.own->function.backward(&invocation, more[0].borrowed, more[1].borrowed,
                                             more[2].borrowed, gradients);
}

static const lk_op_def backward_op = {
    .name = "function_backward", .lowering = LK_LOWER_HOST, .run = run_backward};

/* The sums over all samples come from a node of their own, which is never on a cycle. */
static void add_backward(const lk_node *node, lk_var dy, bool summed, lk_var dx[])
{
    lk_var inputs[LK_MAX_PRIMITIVE_INPUTS] = {0};
    lk_type types[MAX_INPUTS];
    lk_args args = node->args;
    size_t count = node->input_count, wanted = 0;
    for (size_t i = 0; i < count; i++) {
        const lk_type *type = &(inputs[i] = node->inputs[i])->type;
        if (lk_dtype_is_real(type->dtype) && !type->rows == summed) {
            args.key |= 1U << i;
            types[wanted++] = *type;
        }
    }
    inputs[count] = lk_output(node, 0);
    inputs[count + 1] = lk_output(node, 1);
    inputs[count + 2] = dy;
    lk_var first =
        wanted ? lk_host_node(&backward_op, inputs, count + 3, &args, types, wanted) : NULL;
    for (size_t i = 0, next = 0; i < count; i++)
        if (args.key >> i & 1)
            dx[i] = lk_sibling(first, next++);
}

static void function_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    if (!dy[0] || !((const user_op *)node->args.owner->op)->function.backward)
        return;
    add_backward(node, dy[0], true, dx);
    add_backward(node, dy[0], false, dx);
}

static const lk_op_def forward_op = {.name = "function",
                                     .lowering = LK_LOWER_HOST,
                                     .run = run_forward,
                                     .gradient = function_gradient};

static lk_status check_shape(const lk_shape *shape)
{
    bool sound = shape->rank >= 0 && shape->rank <= LK_MAX_RANK;
    for (int i = 0; sound && i < shape->rank; i++)
        sound = shape->dims[i] > 0;
    return sound ? LK_OK
                 : lk_fail(LK_ERR_SHAPE, "its shape rule must give up to %d positive sizes",
                           LK_MAX_RANK);
}

static lk_status find_types(const lk_op_call *call, lk_type types[2])
{
    const user_op *own = (const user_op *)call->op;
    lk_value outlines[MAX_INPUTS] = {{0}};
    lk_var batched = NULL;
    for (size_t i = 0; i < call->input_count; i++) {
        lk_var input = call->inputs[i];
        outlines[i] = (lk_value){input->type.dtype, input->type.shape};
        if (batched && input->type.rows && input->type.rows != batched->type.rows)
            return lk_refuse_rows(batched, input);
        batched = input->type.rows ? input : batched;
    }
    types[0] = (lk_type){outlines[0].dtype, batched ? batched->type.rows : 0, outlines[0].shape};
    types[1] = (lk_type){types[0].dtype, types[0].rows};
    expect_silence("shape");
    if (own->function.shape)
        LK_TRY(own->function.shape(&(lk_invocation){own, call->attrs, outlines}, &types[0].shape,
                                   &types[1].shape));
    LK_TRY(check_shape(&types[0].shape));
    return check_shape(&types[1].shape);
}

static lk_var function_compose(const lk_op_call *call)
{
    lk_type types[2];
    lk_var outputs[2];
    lk_args args = {.stepwise = !((const user_op *)call->op)->function.needs_sequences};
    lk_status status = find_types(call, types);
    return status == LK_OK ? lk_on_host(call, &forward_op, call->inputs, call->input_count, &args,
                                        types, 2, outputs)
                           : lk_poison(call->graph, status);
}

static void free_op(user_op *own)
{
    for (lk_option *option = own->options; option->name; option++)
        free((char *)option->fallback);
    lk_attr_free(own->defaults);
    free((char *)own->op.name);
    free((char *)own->op.doc);
    free(own);
}

/* An attribute takes what its default is: a number, true or false, text, or anything. */
static lk_status list_attributes(user_op *own)
{
    static const char *const reserved[] = {"op", "name", "in", "repeat"};
    LK_TRY(lk_options_parse(own->function.attributes, &own->defaults));
    if (own->defaults->children.count > MAX_ATTRIBUTES)
        return lk_fail(LK_ERR_ARGUMENT, "it has more than %d attributes", MAX_ATTRIBUTES);
    for (size_t i = 0; i < own->defaults->children.count; i++) {
        const lk_attr *value = own->defaults->children.items[i];
        for (size_t k = 0; k < LK_COUNT(reserved); k++)
            if (strcmp(value->key, reserved[k]) == 0)
                return lk_fail(LK_ERR_ARGUMENT,
                               "every layer has a '%s'; call the attribute otherwise", value->key);
        lk_bytes text = {0};
        lk_status status = lk_json_write(value, false, &text);
        own->options[i] = (lk_option){value->key,
                                      lk_attr_is_number(value)      ? LK_OPTION_REAL
                                      : value->kind == LK_ATTR_BOOL ? LK_OPTION_BOOL
                                      : value->kind == LK_ATTR_TEXT ? LK_OPTION_TEXT
                                                                    : LK_OPTION_ANY,
                                      text.items, "of the function"};
        LK_TRY(status);
    }
    return LK_OK;
}

static lk_status describe(const lk_function *function, user_op *own)
{
    own->function = *function;
    own->op = (lk_op_def){lk_format("%s", function->name),
                          lk_format("%s", function->doc ? function->doc : "A user's function."),
                          function->inputs,
                          function->inputs,
                          own->options,
                          .compose = function_compose};
    return own->op.name && own->op.doc ? list_attributes(own) : LK_ERR_NOMEM;
}

static lk_status check_description(const lk_function *function)
{
    if (!function || function->size != sizeof *function)
        return lk_fail(LK_ERR_ARGUMENT,
                       "lk_register_function: set the function's size to sizeof(lk_function)");
    const char *name = function->name ? function->name : "", *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    if (*end || end == name || !function->forward || !function->inputs ||
        function->inputs > MAX_INPUTS)
        return lk_fail(LK_ERR_ARGUMENT,
                       "the function '%s' needs a name of letters, digits and _, a forward rule, "
                       "and 1 to %d inputs",
                       name, MAX_INPUTS);
    return LK_OK;
}

static lk_status add(const lk_function *function)
{
    size_t count = lk_user_op_count();
    for (size_t i = 0; i < count; i++)
        if (strcmp(registered[i]->op.name, function->name) == 0 &&
            registered[i]->function.forward == function->forward &&
            registered[i]->function.user == function->user)
            return LK_OK;
    if (lk_op_named(function->name) || strcmp(function->name, "recurrence") == 0)
        return lk_fail(LK_ERR_ARGUMENT, "the name is taken; choose another");
    if (count == MAX_FUNCTIONS)
        return lk_fail(LK_ERR_NOMEM, "a process can have %d functions", MAX_FUNCTIONS);
    user_op *own;
    LK_TRY(LK_NEW(own, 1));
    lk_status status = describe(function, own);
    if (status != LK_OK) {
        free_op(own);
        return status;
    }
    registered[count] = own;
    atomic_store(&registered_count, count + 1);
    return LK_OK;
}

lk_status lk_register_function(const lk_function *function)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    LK_TRY(check_description(function));
    pthread_mutex_lock(&lock);
    lk_status status = add(function);
    pthread_mutex_unlock(&lock);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "the function '%s'", function->name);
}
