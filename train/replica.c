#include "train/replica.h"

#include "graph/parameter.h"

static lk_status add_trained(lk_replica *replica, lk_var parameter)
{
    lk_flat *flat = &replica->flat;
    int64_t size = lk_dtype_size(flat->dtype), first = flat->count;
    if (parameter->type.dtype != flat->dtype)
        return lk_fail(LK_ERR_SHAPE,
                       "the parameter '%s' is %s, but what is trained must be in the precision, %s",
                       parameter->node->name, lk_dtype_name(parameter->type.dtype),
                       lk_dtype_name(flat->dtype));
    replica->offsets[parameter->node->id] = lk_size_mul(first, size);
    LK_TRY(LK_PUSH(replica->trained, parameter));
    LK_TRY(lk_flat_add(flat, parameter->node->name, &parameter->type.shape));
    replica->bytes = lk_size_mul(flat->count, size);
    return LK_OK;
}

static bool is_trained(const lk_replica *replica, lk_var parameter, const size_t uses[])
{
    return uses[parameter->id] && lk_parameter_is_trainable(parameter->node) &&
           (!replica->learner || lk_learner_covers(replica->learner, parameter->node->name));
}

lk_status lk_replica_lay_out(lk_replica *replica, lk_graph *graph, lk_var loss)
{
    const lk_vars *all = &graph->parameters;
    size_t *uses;
    replica->graph = graph;
    replica->parameter_count = all->count;
    replica->flat.dtype = graph->precision;
    LK_TRY(LK_NEW(replica->offsets, graph->nodes.count));
    LK_TRY(LK_NEW(replica->is_unbounded, graph->nodes.count));
    LK_TRY(lk_graph_count_uses(graph, &loss, loss != NULL, &uses));
    lk_status status = LK_OK;
    for (size_t i = all->count; status == LK_OK && i-- > 0;)
        if (is_trained(replica, all->items[i], uses))
            status = add_trained(replica, all->items[i]);
    for (size_t i = 0; i < all->count; i++) {
        const lk_node *node = all->items[i]->node;
        if (!is_trained(replica, all->items[i], uses)) {
            replica->offsets[node->id] = replica->bytes;
            replica->bytes =
                lk_size_add(replica->bytes, lk_round_up(lk_parameter_bytes(node), LK_ALIGNMENT));
        }
    }
    free(uses);
    return status;
}

static bool is_finite(const lk_node *parameter)
{
    const lk_type *type = &parameter->outputs[0].type;
    for (int64_t k = lk_shape_count(&type->shape); k-- > 0;)
        if (!isfinite(lk_value_get(parameter->values, type->dtype, k)))
            return false;
    return true;
}

static int64_t rest_bytes(const lk_replica *replica)
{
    return replica->bytes - lk_flat_bytes(&replica->flat);
}

lk_status lk_replica_load(lk_replica *replica, lk_device *device)
{
    replica->device = device;
    LK_TRY(
        lk_device_alloc(device, LK_MEMORY_DEVICE, lk_flat_bytes(&replica->flat), &replica->memory));
    LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE, rest_bytes(replica), &replica->rest));
    for (size_t i = 0; i < replica->parameter_count; i++) {
        lk_node *node = replica->graph->parameters.items[i]->node;
        LK_TRY(lk_parameter_realize(node));
        LK_TRY(lk_device_write(device, lk_replica_values(replica, node), node->values,
                               lk_parameter_bytes(node)));
        replica->is_unbounded[node->id] = !lk_replica_trains(replica, node) && !is_finite(node);
        if (!replica->keeps_values)
            lk_parameter_forget(node);
    }
    return LK_OK;
}

/* Collective. Gives rank 0's parameters to the commons, and says whether all ranks have those. */
static lk_status compare_with_first(const lk_replica *replica, lk_comm *comm, char *common,
                                    int64_t *alike)
{
    size_t bytes = (size_t)lk_flat_bytes(&replica->flat);
    if (lk_comm_rank(comm) == 0)
        memcpy(common, replica->memory, bytes);
    LK_TRY(lk_comm_agree(comm, LK_OK));
    *alike = memcmp(common, replica->memory, bytes) == 0;
    return lk_comm_least(comm, alike, 1);
}

/* Replicas that start apart stay so, for lk_replicas_check() to name. */
lk_status lk_replica_unite(lk_replica *replica, lk_transport *transport)
{
    lk_comm *comm = transport->comm;
    lk_commons *commons = NULL;
    int64_t near = lk_comm_has_one_node(comm), alike = false;
    LK_TRY(lk_comm_least(comm, &near, 1));
    if (near)
        LK_TRY(lk_commons_open(transport, lk_comm_rank(comm) ? 0 : lk_flat_bytes(&replica->flat),
                               &commons));
    char *common = lk_commons_of(commons, 0);
    lk_status status = common ? compare_with_first(replica, comm, common, &alike) : LK_OK;
    if (status != LK_OK || !alike) {
        lk_commons_close(commons);
        return status;
    }
    lk_device_free(replica->device, LK_MEMORY_DEVICE, replica->memory);
    replica->memory = common;
    replica->commons = commons;
    return LK_OK;
}

lk_status lk_replica_register(const lk_replica *replica, lk_registry *registry)
{
    for (size_t i = 0; i < replica->parameter_count; i++) {
        lk_var parameter = replica->graph->parameters.items[i];
        const lk_node *node = parameter->node;
        char *name = lk_format("model/%s", node->name);
        lk_status status = name ? lk_registry_add_shared(registry, name, parameter->type.dtype,
                                                         &parameter->type.shape, replica->device,
                                                         lk_replica_values(replica, node))
                                : LK_ERR_NOMEM;
        free(name);
        LK_TRY(status);
        registry->states.items[registry->states.count - 1]->is_unbounded =
            replica->is_unbounded[node->id];
    }
    return LK_OK;
}

lk_status lk_replica_read(const lk_replica *replica, char *to)
{
    int64_t flat = lk_flat_bytes(&replica->flat);
    LK_TRY(lk_device_read(replica->device, to, replica->memory, flat));
    return lk_device_read(replica->device, to + flat, replica->rest, rest_bytes(replica));
}

lk_status lk_replica_write(const lk_replica *replica, const char *from)
{
    int64_t flat = lk_flat_bytes(&replica->flat);
    LK_TRY(lk_device_write(replica->device, replica->memory, from, flat));
    return lk_device_write(replica->device, replica->rest, from + flat, rest_bytes(replica));
}

lk_status lk_replica_store(const lk_replica *replica)
{
    for (size_t i = 0; i < replica->parameter_count; i++) {
        lk_node *node = replica->graph->parameters.items[i]->node;
        void *values;
        LK_TRY(lk_parameter_overwrite(node, &values));
        LK_TRY(lk_device_read(replica->device, values, lk_replica_values(replica, node),
                              lk_parameter_bytes(node)));
        if (!replica->is_unbounded[node->id] && !is_finite(node))
            return lk_fail(
                LK_ERR_NON_FINITE,
                "an update made '%s' overflow; train into a new folder at a lower learner.rate",
                node->name);
    }
    return LK_OK;
}

void lk_replica_free(lk_replica *replica)
{
    if (!replica->commons)
        lk_device_free(replica->device, LK_MEMORY_DEVICE, replica->memory);
    lk_commons_close(replica->commons);
    lk_device_free(replica->device, LK_MEMORY_DEVICE, replica->rest);
    free(replica->trained.items);
    free(replica->flat.tensors.items);
    free(replica->offsets);
    free(replica->is_unbounded);
    *replica = (lk_replica){0};
}
