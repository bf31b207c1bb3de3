/* Layouts, against moving the elements one by one. */
#include "ir/layout.h"

#include "unit.h"

enum { MAX_TESTED_ELEMENTS = 2000 };

/* A layout, and the places that it should give. */
typedef struct View {
    Layout layout;
    Ints shape;
    int32_t places[MAX_TESTED_ELEMENTS];
} View;

static int64_t count(Ints shape)
{
    return ints_product(shape, 0, shape.len);
}

static Ints dense_strides(Ints shape)
{
    Ints strides = shape;
    for (int axis = 0; axis < shape.len; axis++)
        strides.at[axis] = ints_product(shape, axis + 1, shape.len);
    return strides;
}

static void move_elements(View *view, Ints shape, int64_t first, Ints strides)
{
    View old = *view;
    for (int64_t i = 0; i < count(shape); i++) {
        int64_t from = first;
        for (int axis = 0; axis < shape.len; axis++)
            from += i / dense_strides(shape).at[axis] % shape.at[axis] * strides.at[axis];
        view->places[i] = old.places[from];
    }
    view->shape = shape;
}

static bool transpose(View *view, uint64_t *seed)
{
    Ints old = view->shape;
    int from = (int)random_between(seed, 0, old.len - 1);
    Ints perm = perm_moving(old.len, from, (int)random_between(seed, 0, old.len - 1));
    move_elements(view, ints_permute(old, perm), 0, ints_permute(dense_strides(old), perm));
    return layout_transpose(&view->layout, AS_SHAPE(old), perm);
}

static bool slice(View *view, uint64_t *seed)
{
    Ints old = view->shape;
    Ints starts = ints_filled(old.len, 0), steps = ints_filled(old.len, 1), sizes = old, strides = dense_strides(old);
    int64_t axis = random_between(seed, 0, old.len - 1);
    int64_t start = starts.at[axis] = random_between(seed, 0, old.at[axis] - 1);
    int64_t step = random_between(seed, 1, 3);
    bool backwards = random_between(seed, 0, 1);
    sizes.at[axis] = random_between(seed, 1, 1 + (backwards ? start : old.at[axis] - 1 - start) / step);
    int64_t first = start * strides.at[axis];
    strides.at[axis] *= steps.at[axis] = backwards ? -step : step;
    move_elements(view, sizes, first, strides);
    return layout_slice(&view->layout, AS_SHAPE(old), AS_SHAPE(starts), steps, AS_SHAPE(sizes));
}

static bool broadcast(View *view, uint64_t *seed)
{
    Ints old = view->shape, shape = old, strides = dense_strides(old);
    for (int axis = 0; axis < old.len; axis++) {
        if (old.at[axis] == 1 && 3 * count(shape) <= MAX_TESTED_ELEMENTS) {
            shape.at[axis] = random_between(seed, 1, 3);
            strides.at[axis] = 0;
        }
    }
    move_elements(view, shape, 0, strides);
    return layout_broadcast(&view->layout, AS_SHAPE(old), AS_SHAPE(shape));
}

static bool reshape(View *view, uint64_t *seed)
{
    int64_t rest = count(view->shape);
    view->shape = (Ints){0};
    for (int64_t axes = random_between(seed, 0, 3); axes > 0; axes--) {
        int64_t size = random_between(seed, 1, 6);
        while (rest % size)
            size--;
        ints_push(&view->shape, size);
        rest /= size;
    }
    ints_push(&view->shape, rest);
    return true;
}

static void check_strides(const View *view)
{
    for (int axis = 0; axis < view->shape.len; axis++) {
        int64_t step = dense_strides(view->shape).at[axis];
        Dim stride;
        if (!layout_axis_stride(&view->layout, shape_of_ints(view->shape), axis, &stride))
            continue;
        for (int64_t i = 0; i < count(view->shape); i++)
            if (i / step % view->shape.at[axis])
                assert_int_equal(view->places[i] - view->places[i - step], dim_fixed(stride));
    }
}

static void chains_of_views_give_the_right_elements(void **state)
{
    static bool (*const steps[])(View *, uint64_t *) = {transpose, slice, broadcast, reshape};
    View source = {layout_dense(120), INTS(4, 1, 5, 6)};
    for (int i = 0; i < MAX_TESTED_ELEMENTS; i++)
        source.places[i] = i;
    int expressed = 0;
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round;
        View view = source;
        for (int i = 0; i < 6 && steps[random_between(&seed, 0, COUNT_OF(steps) - 1)](&view, &seed); i++) {
            int32_t copied[MAX_TESTED_ELEMENTS];
            layout_copy(&view.layout, sizeof *copied, copied, source.places);
            assert_memory_equal(copied, view.places, (size_t)count(view.shape) * sizeof *copied);
            check_strides(&view);
            expressed++;
        }
    }
    assert_in_range(expressed, 2000, 3000);
}

static void layouts_are_in_normal_form(void **state)
{
    Layout dense = layout_dense(24);
    Layout layout = dense;
    assert_true(layout_transpose(&layout, SHAPE(2, 3, 4), INTS(2, 0, 1)));
    assert_true(layout.len == 2 && dim_equal(layout_run(&layout).stride, 4) && !layout_is_contiguous(&layout));
    assert_true(layout_transpose(&layout, SHAPE(4, 6), INTS(1, 0)) && layout_equal(&layout, &dense));
}

static void a_digit_across_an_axis_is_refused(void **state)
{
    Layout layout = layout_dense(6);
    assert_true(layout_transpose(&layout, SHAPE(2, 3), INTS(1, 0)));
    assert_false(layout_transpose(&layout, SHAPE(2, 3), INTS(1, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(chains_of_views_give_the_right_elements),
        ARENA_TEST(layouts_are_in_normal_form),
        ARENA_TEST(a_digit_across_an_axis_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
