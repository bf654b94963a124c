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
