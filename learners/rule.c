#include "learners/rule.h"

static int operand_of(lk_rule_map *m, int slot)
{
    struct lk_rule_slot *own = &m->slots[slot];
    lk_map *map = &m->bound.map;
    if (!own->is_bound) {
        own->operand = slot < LK_SCALARS && !m->writes_scalars ? lk_map_scalar(map, LK_FLOAT64)
                                                               : lk_map_dense(map, map->compute);
        m->bound.buffers[own->operand] = own->memory;
        own->is_bound = true;
    }
    return own->operand;
}

int lk_rule_get(lk_rule_map *m, int slot)
{
    struct lk_rule_slot *own = &m->slots[slot];
    if (!own->is_known)
        own->value = lk_map_load(&m->bound.map, operand_of(m, slot));
    own->is_known = true;
    return own->value;
}

int lk_rule_set(lk_rule_map *m, int slot, int value)
{
    lk_map_store(&m->bound.map, operand_of(m, slot), value);
    m->slots[slot].is_known = true;
    return m->slots[slot].value = value;
}

void lk_rule_prune(lk_rule_map *m)
{
    lk_map *map = &m->bound.map;
    bool used[LK_MAP_MAX_STEPS] = {false};
    for (int i = map->step_count; i-- > 0;) {
        const lk_map_step *step = &map->steps[i];
        used[i] = used[i] || step->op == LK_MAP_STORE;
        for (int k = 0; used[i] && k < lk_map_arity(step->op); k++)
            used[step->args[k]] = true;
    }
    uint8_t moved_to[LK_MAP_MAX_STEPS] = {0}, count = 0;
    for (int i = 0; i < map->step_count; i++) {
        lk_map_step step = map->steps[i];
        for (int k = 0; k < lk_map_arity(step.op); k++)
            step.args[k] = moved_to[step.args[k]];
        if (used[i])
            map->steps[moved_to[i] = count++] = step;
    }
    map->step_count = count;
}

int lk_rule_number(lk_rule_map *m, double value)
{
    return lk_map_constant(&m->bound.map, value);
}

int lk_rule_option(lk_rule_map *m, const char *key)
{
    return lk_rule_number(m, lk_get_real(m->settings, key));
}

int lk_rule_least(lk_rule_map *m, int a, int b)
{
    return LK_DO(m, WHERE, LK_DO(m, LESS, b, a), b, a);
}

int lk_rule_greatest(lk_rule_map *m, int a, int b)
{
    return LK_DO(m, WHERE, LK_DO(m, LESS, a, b), b, a);
}
