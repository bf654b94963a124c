/* What needs three ranks, and an MPI that the caller has started. */
#include "tests/unit/support/check.h"
#include "train/checkpoint.h"

#include <mpi.h>

static int rank;

static void a_part_of_the_callers_ranks_is_adopted(void **state)
{
    (void)state;
    MPI_Comm part;
    lk_comm *comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, -rank, &part); /* ranks 2 and 0, and rank 1 alone */
    expect_ok(lk_comm_adopt(MPI_Comm_c2f(part), NULL, &comm));
    MPI_Comm_free(&part);
    assert_int_equal(lk_comm_size(comm), rank == 1 ? 1 : 2);
    assert_int_equal(lk_comm_rank(comm), rank == 0);
    int64_t sum = 10 + rank;
    expect_ok(lk_comm_add_up(comm, &sum));
    assert_int_equal(sum, rank == 1 ? 11 : 22);
    lk_comm_destroy(comm);
    expect_failure(lk_comm_adopt(MPI_Comm_c2f(MPI_COMM_NULL), NULL, &comm), LK_ERR_ARGUMENT,
                   "no intracommunicator");
}

static void a_flipped_bit_is_named_and_reaches_no_checkpoint(void **state)
{
    (void)state;
    lk_comm *comm;
    expect_ok(lk_comm_create(NULL, &comm));
    lk_attr *empty = lk_attr_new(LK_ATTR_MAP);
    for (int victim = 0; victim < 3; victim++) {
        int32_t sound[100] = {0}, flipped[100] = {[57] = rank == victim}, own = rank;
        lk_registry registry = {0};
        lk_state *unshared;
        const lk_shape shape = {1, {100}};
        expect_ok(lk_registry_add(&registry, "own", LK_INT32, &shape, NULL, &unshared));
        expect_ok(LK_PUSH(unshared->pieces, (lk_piece){rank, 1, &own}));
        expect_ok(lk_registry_add_shared(&registry, "sound", LK_INT32, &shape, NULL, sound));
        expect_ok(lk_registry_add_shared(&registry, "flipped", LK_INT32, &shape, NULL, flipped));
        lk_checkpoints where = {comm, "/dev/null/never", .keep = 1, .identity = empty,
                                .notes = empty};
        lk_checkpoint_writer *writer = NULL;
        expect_failure(lk_checkpoint_begin(&where, &registry, 1, &writer), LK_ERR_DEVICE,
                       lk_phrase_of("the replicas differ: rank %d on host", victim).text);
        assert_non_null(strstr(lk_last_error(), "'flipped'"));
        expect_ok(lk_checkpoint_finish(writer)); /* a write would have failed */
        lk_checkpoint_writer_destroy(writer);
        lk_registry_free(&registry);
    }
    lk_attr_free(empty);
    lk_comm_destroy(comm);
}

static lk_status never(void *context, bool *done)
{
    (void)context;
    *done = false;
    return LK_OK;
}

/* This comes last, since it leaves the ranks' messages unfinished. */
static void ranks_that_wait_for_each_other_say_for_what(void **state)
{
    (void)state;
    lk_comm *comm;
    expect_ok(lk_comm_create("{timeout: 3s, start_timeout: 60s}", &comm));
    lk_status status = lk_comm_wait(comm, rank < 2 ? "the hen" : "the egg", never, NULL);
    expect_failure(lk_comm_break(comm, status), LK_ERR_TIMEOUT,
                   "rank 0 to rank 1 waiting for the hen");
    assert_non_null(strstr(lk_last_error(), "rank 2 waiting for the egg"));
    assert_int_equal(lk_comm_spokesman(comm), 0);
    lk_comm_destroy(comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_part_of_the_callers_ranks_is_adopted),
        UNIT_TEST(a_flipped_bit_is_named_and_reaches_no_checkpoint),
        UNIT_TEST(ranks_that_wait_for_each_other_say_for_what),
    };
    int level, ranks;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int failures = ranks != 3 || cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
