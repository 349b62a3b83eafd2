"""Needs a server on the stand-in driver: what a compiled call does with its tensors."""

import copy
import gc
import re
import threading
import types
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import fgpu
import no_gpu
import torch
from fgpu._torch import program
from no_gpu import add
from torch.testing import assert_close

no_gpu.install()
WIDTH = 2048


def values(width=WIDTH):
    return torch.randint(100, (width,)).double()


class Shift(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(values())

    def forward(self, x):
        return add(add(add(x, self.weight), x), x)

    def twice(self, x):
        return self(self(x))


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(WIDTH).double())

    def forward(self, x):
        add(self.total, x, self.total)
        return add(self.total, x)


def calls_of(owner, method):
    return mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method))


def copies(direction):
    return calls_of(fgpu.Stream, direction)


class WithHeadStarts(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.x = values()
        # The stand-in runs no kernel of Inductor's own.
        self.enterContext(mock.patch.object(program, "_GENERATED", re.compile("add_vectors")))


class Calls(WithHeadStarts):
    def test_a_call_is_one_graph_between_its_copies(self):
        model = Shift().eval()
        fast = fgpu.compile(model, self.x)
        first, x = fast(self.x), values()
        with copies("copy_in") as ins, copies("copy_out") as outs, copies("launch_graph") as graphs:
            second = fast(x)
        self.assertEqual((ins.call_count, graphs.call_count, outs.call_count), (1, 1, 1))
        assert_close([first, second], [3 * self.x + model.weight, 3 * x + model.weight])
        self.assertFalse(second.requires_grad)
        with copies("launch_graph") as graphs:
            assert_close(fast.twice(x), 9 * x + 4 * model.weight)
        self.assertEqual(graphs.call_count, 2)

    def test_every_change_of_a_weight_is_seen(self):
        model = Shift().eval()
        fast = fgpu.compile(model, (self.x,))
        for change in [
            lambda: model.load_state_dict({"weight": values()}),
            lambda: model.weight.data.add_(1),
            lambda: setattr(model.weight, "data", values(2 * WIDTH)[WIDTH:]),
            lambda: setattr(model, "weight", torch.nn.Parameter(values())),
        ]:
            change()
            assert_close(fast(self.x), 3 * self.x + model.weight)

    def test_a_change_is_seen_after_another_model_has_seen_it(self):
        model, halves = Shift().eval(), values(2 * WIDTH).split(WIDTH)
        model.weight.data = halves[0]
        models = [fgpu.compile(model, self.x), fgpu.compile(lambda x: add(x, model.weight), self.x)]
        for change in [
            lambda: model.weight.data.add_(1),
            lambda: setattr(model.weight, "data", halves[1]),
            lambda: setattr(model.weight, "data", halves[0]),
            lambda: setattr(model.weight, "data", torch._lazy_clone(values())),
            lambda: model.weight.data.neg_(),
        ]:
            change()
            found = [it(self.x) for it in 2 * models]
            assert_close(found, 2 * [3 * self.x + model.weight, self.x + model.weight])

    def test_a_new_shape_compiles_anew(self):
        fast = fgpu.compile(lambda x: add(x, x))
        for x in [self.x, values(512), values(4096)[1024:3072], self.x]:
            assert_close(fast(x), 2 * x)

    def test_a_weight_of_a_new_shape_or_type_compiles_anew(self):
        model = torch.nn.Sequential(Shift()).eval()
        fast, weight = fgpu.compile(lambda: add(model[0].weight, model[0].weight)), model[0].weight
        for length in [WIDTH, 512, 256]:
            weight.data = weight.data[:length]
            assert_close([fast(), fast()], 2 * [2 * weight])
        fast = fgpu.compile(lambda: model[0].weight.view(2, -1))
        for dtype in 2 * [torch.float64] + [torch.float16]:
            model.to(dtype)
            assert_close(fast(), weight.view(2, -1))

    def test_a_weight_that_is_only_asked_for_its_shape_compiles_anew_too(self):
        model = torch.nn.Sequential(Shift()).eval()
        fast = fgpu.compile(lambda x: add(x, x)[: len(model[0].weight)], self.x)
        weight = model[0].weight = torch.nn.Parameter(values())
        for length in [WIDTH, 512, 256]:
            weight.data = weight.data[:length]
            assert_close([fast(self.x) for _ in range(3)], 3 * [2 * self.x[:length]])

    def test_a_replaced_weight_keeps_the_graph_until_it_is_reshaped(self):
        model = torch.nn.Sequential(Shift()).eval()
        fast = fgpu.compile(lambda: add(model[0].weight, model[0].weight), ())
        with calls_of(fgpu.Client, "closed_graph") as graphs:
            weight = model[0].weight = torch.nn.Parameter(values())
            assert_close([fast() for _ in range(3)], 3 * [2 * weight])
            self.assertEqual(graphs.call_count, 0)
            weight.data = weight.data[:512]
            assert_close([fast() for _ in range(3)], 3 * [2 * weight])
            self.assertEqual(graphs.call_count, 1)

    def test_tensors_that_keep_changing_get_a_graph_for_each_shape_and_mode(self):
        batch = {"x": values()}
        fast = fgpu.compile(lambda batch: add(batch["x"], batch["x"]))
        with calls_of(fgpu.Client, "closed_graph") as graphs:
            for length, is_inference in 3 * [(WIDTH, False), (512, False), (512, True)]:
                batch["x"].data = values(length)
                with torch.inference_mode(is_inference):
                    assert_close(fast(batch), 2 * batch["x"])
        # The first is dropped at the first change.
        self.assertEqual(graphs.call_count, 4)

    def test_a_hook_that_is_added_later_runs(self):
        model = torch.nn.Sequential(Shift()).eval()
        fast = fgpu.compile(model)
        plain = [fast(self.x) for _ in range(3)][-1]
        with model[0].register_forward_hook(lambda _, __, y: add(y, y)):
            assert_close(fast(self.x), 2 * plain)
        assert_close(fast(self.x), plain)

    def test_a_call_that_has_no_memory_for_its_outputs_changes_nothing(self):
        model = Accumulator().eval()
        fast = fgpu.compile(model, self.x)
        with mock.patch("torch.empty", side_effect=torch.OutOfMemoryError):
            self.assertRaises(torch.OutOfMemoryError, fast, self.x)
        self.assertFalse(model.total.any())

    def test_a_size_that_is_marked_as_dynamic_keeps_the_graph_of_each_value(self):
        fast = fgpu.compile(lambda x: add(x, x))
        with calls_of(fgpu.Client, "closed_graph") as graphs:
            for x in 2 * [values(), values(512)]:
                torch._dynamo.maybe_mark_dynamic(x, 0)
                assert_close(fast(x), 2 * x)
        self.assertEqual(graphs.call_count, 2)

    def test_a_number_that_keeps_a_model_compiling_is_named(self):
        state = types.SimpleNamespace(position=0)
        fast = fgpu.compile(lambda x: add(x, x).view(8, -1)[state.position])
        with self.assertWarnsRegex(UserWarning, "compiled 5 times.*failed: .*position == 3"):
            for state.position in [*range(5), 2]:
                assert_close(fast(self.x), 2 * self.x.view(8, -1)[state.position])

    def test_the_counter_of_a_sliding_window_keeps_its_graph(self):
        class Window:
            def __init__(self):
                self.cumulative_length_int = 0

        def step(window, x):
            seen = window.cumulative_length_int = window.cumulative_length_int + 2
            rows = add(x, x) if seen < 20 else add(add(x, x), x)
            return seen - 1, rows.view(8, -1)[max(seen - 34, 0)]

        fast, window = fgpu.compile(step), Window()
        with calls_of(fgpu.Client, "closed_graph") as graphs:
            for seen in range(2, 40, 2):
                rows = (2 if seen < 20 else 3) * self.x.view(8, -1)
                assert_close(fast(window, self.x), (seen - 1, rows[max(seen - 34, 0)]))
                self.assertEqual(window.cumulative_length_int, seen)
        # There is one for each branch and row.
        self.assertEqual(graphs.call_count, 4)

    def test_a_cache_behind_a_counter_is_written_once_for_each_call(self):
        class Window:
            def __init__(self):
                self.cumulative_length_int = 0
                self.keys = torch.zeros(WIDTH).double()

        def step(window, x):
            window.cumulative_length_int += 1
            add(window.keys, x, window.keys)

        fast, window, x = fgpu.compile(step), Window(), self.x.clone()
        for _ in range(3):
            fast(window, x)
        assert_close([window.keys, x], [3 * self.x, self.x])

    def test_other_integers_keep_pythons_arithmetic(self):
        fast = fgpu.compile(lambda x, n: add(x, x).view(8, -1)[int((n - 10) / 4)])
        for n, row in [(1, -2), (2, -2), (3, -1)]:
            assert_close(fast(self.x, n), 2 * self.x.view(8, -1)[row])

    def test_a_call_may_have_no_operation(self):
        assert_close(fgpu.compile(lambda x: x.contiguous(), self.x)(self.x), self.x)

    def test_state_stays_in_the_partition_and_is_never_seen_stale(self):
        model, x = Accumulator().eval(), self.x
        fast = fgpu.compile(model, {"x": x})
        self.assertFalse(model.total.any())
        fast(x)
        with copies("copy_in") as ins, copies("copy_out") as outs:
            assert_close(fast(x), 3 * x)
            self.assertEqual(model.total.shape, x.shape)
        self.assertEqual((ins.call_count, outs.call_count), (1, 1))
        assert_close(copy.deepcopy(model).total, 2 * x)
        fast(x)
        model.total[:7] = 0
        assert_close(fast(x), torch.cat([2 * x[:7], 5 * x[7:]]))
        alias = model.total.zero_().view(2, -1)
        fast(x)
        assert_close(alias.flatten(), x)

    def test_a_function_that_cannot_fetch_a_cache_is_refused_and_loses_nothing(self):
        def step(cache, x):
            add(cache, x, cache)

        fast, cache, x = fgpu.compile(step), torch.zeros_like(self.x), self.x
        readers = [
            torch.tensor,
            lambda it: torch.as_tensor(it, dtype=torch.float32).double(),
            lambda it: torch.asarray(it, copy=True),
            lambda it: x.new_empty(0).set_(it).clone(),
            lambda it: torch.from_dlpack(torch.to_dlpack(it)).clone(),
            torch.jit.trace(lambda it: it.clone(), x),
        ]
        for calls, read in enumerate(readers, 1):
            fast(cache, x)
            with self.subTest(calls):
                self.assertRaisesRegex(RuntimeError, "the tensor's detach", read, cache)
                assert_close(read(cache.detach()), calls * x)
        fast(cache, x)
        self.assertRaisesRegex(RuntimeError, "the tensor's detach", cache.set_, x)
        storage = weakref.ref(cache.untyped_storage())
        fast(cache, x)
        del cache
        self.assertIsNone(storage())

    def test_caches_that_take_turns_keep_their_contents_and_outlive_the_model(self):
        def step(cache, x):
            add(cache, x, cache)

        fast, caches = fgpu.compile(step), [torch.zeros_like(self.x) for _ in range(2)]
        for turn in [0, 1, 1, 0, 1]:
            fast(caches[turn], self.x)
        assert_close(fgpu.compile(lambda x: add(x, x))(caches[1]), 6 * self.x)
        fast(caches[0], self.x)
        del fast
        gc.collect()
        assert_close(caches, [3 * self.x, 3 * self.x])

    def test_a_cache_is_right_on_its_thread_while_another_thread_calls(self):
        fast, cache = fgpu.compile(lambda cache, x: add(cache, x, cache)), torch.zeros_like(self.x)
        fast(cache, self.x)
        is_calling, has_read = threading.Event(), threading.Event()
        other = fgpu.compile(lambda x: add(x, x), self.x)
        fast(cache, self.x)

        def linger(*_):
            is_calling.set()
            has_read.wait(10)

        with mock.patch.object(fgpu.Stream, "launch_graph", linger), ThreadPoolExecutor() as pool:
            pool.submit(other, self.x)
            is_calling.wait(10)
            seen = cache.clone()
            has_read.set()
        assert_close(seen, 2 * self.x)

    def test_written_arguments_may_come_to_share_a_storage(self):
        def step(keys, rest, x):
            add(keys, x, keys)
            add(rest, x, rest)

        fast, x = fgpu.compile(step, (values(), values(), values())), self.x
        both = torch.zeros(2 * WIDTH).double()
        fast(both[:WIDTH], both[WIDTH:], x)
        assert_close(both, x.repeat(2))
        keys, rest = x.clone(), torch.zeros_like(x)
        fast(keys, rest, keys[:])
        assert_close(rest, 2 * x)

    def test_the_compiled_module_shares_its_attributes_and_takes_its_memory_along(self):
        model = Shift().eval()
        fast = fgpu.compile(model, self.x)
        fast.weight = torch.nn.Parameter(values())
        fast.note = 7
        self.assertEqual(model.note, 7)
        self.assertIs(fgpu.compile(fast), fast)
        assert_close(fast(self.x), 3 * self.x + model.weight)
        weight = weakref.ref(model.weight)
        gc.collect()
        before = sum(type(it) is fgpu.Graph for it in gc.get_objects())
        del fast, model
        for _ in range(2):
            gc.collect()
        self.assertIsNone(weight())
        self.assertEqual(sum(type(it) is fgpu.Graph for it in gc.get_objects()), before - 1)

    def test_a_result_that_an_operation_keeps_is_no_constant(self):
        kept = []

        @torch.library.custom_op("test::keep", mutates_args=())
        def keep(x: torch.Tensor) -> torch.Tensor:
            kept.append(2 * x)
            return kept[-1]

        keep.register_fake(torch.empty_like)
        with self.assertWarnsRegex(UserWarning, "test.keep"):
            fast = fgpu.compile(lambda x: keep(add(x, x)), values())
        assert_close(fast(self.x), 4 * self.x)

    def test_inference_mode_makes_no_difference(self):
        with torch.inference_mode():
            model = Accumulator().eval()
            fast = fgpu.compile(model)
            fast(self.x)
            model.total.mul_(10)
            assert_close(fast(self.x), 12 * self.x)
        assert_close(model.total, 11 * self.x)
        self.assertTrue(model.total.is_inference())
        model = Accumulator().eval()
        with torch.inference_mode():
            fgpu.compile(model)(self.x)
        assert_close(model.total.add_(1), self.x + 1)
        self.assertFalse(model.total.is_inference())

    def test_an_operation_outside_triton_runs_between_copies_and_is_named(self):
        def model(x):
            return add(torch.kthvalue(add(x, x).view(-1, 2), 1).values, x[:1024])

        with self.assertWarnsRegex(UserWarning, "between copies: aten.kthvalue"):
            fast = fgpu.compile(model, self.x)
        x = values()
        assert_close(fast(x), 2 * x.view(-1, 2).amin(1) + x[:1024])

    def test_results_that_differ_from_those_on_ordinary_memory_are_refused(self):
        x = torch.randn_like(self.x)
        self.enterContext(mock.patch.object(fgpu.Stream, "launch_graph"))
        self.enterContext(mock.patch.object(fgpu.Graph, "throttle"))
        with self.assertRaisesRegex(fgpu.Error, "differ from those of the same kernels"):
            fgpu.compile(lambda x: add(x, x), x)

    def test_what_cannot_be_one_graph_for_inference_is_refused(self):
        x, fast = self.x, fgpu.compile(Shift().eval())
        for cause, call in {
            "call its eval": lambda: fgpu.compile(Shift()),
            "requires a gradient": lambda: fast(x.clone().requires_grad_()),
            "cannot be copied": lambda: copy.deepcopy(fast),
            "training mode": lambda: fast.train()(x),
            "must be one graph": lambda: fgpu.compile(lambda x: x if x.sum() > 0 else -x, x),
            "aten.nonzero": lambda: fgpu.compile(torch.nonzero, x),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(fgpu.Error, cause):
                call()

    def test_other_versions_are_refused(self):
        self.enterContext(mock.patch("importlib.metadata.version", return_value="2.110.0"))
        with self.assertRaisesRegex(fgpu.Error, "needs torch 2.11, and 2.110.0 is installed"):
            fgpu.compile(Shift().eval())


class HeadStarts(WithHeadStarts):
    @classmethod
    def setUpClass(cls):
        # This joins, which must come before Inductor is loaded.
        fgpu.compile(torch.sin)

    def runs_of(self, call, expected):
        """How many graphs `call` launches before its checks, and how many in all."""
        from fgpu._torch.head_start import HeadStart

        launch, early = HeadStart._launch_guess, []

        def launch_and_count(*args):
            guessed = launch(*args)
            early.append(graphs.call_count)
            return guessed

        counting = mock.patch.object(HeadStart, "_launch_guess", launch_and_count)
        with counting, copies("launch_graph") as graphs:
            assert_close(call(), expected)
        return early[0], graphs.call_count

    def test_a_repeated_call_runs_once_on_its_own_inputs(self):
        fast = fgpu.compile(lambda scale, left, right: add(add(left, left), right))
        fast(2, values(), right=values())
        for _ in range(3):
            x, y = values(), values()
            self.assertEqual(self.runs_of(partial(fast, 2, x, right=y), 2 * x + y), (1, 1))
        held = weakref.ref(x)
        del x
        gc.collect()
        self.assertIsNone(held())

    def test_a_wrong_guess_is_dropped_whatever_has_changed(self):
        model, state = Shift().eval(), types.SimpleNamespace(swaps=False, doubles=False)

        def step(x, y):
            first, second = (y, x) if state.swaps else (x, y)
            return add(model(first), add(second, second) if state.doubles else second)

        def expected(x, y):
            first, second = (y, x) if state.swaps else (x, y)
            return 3 * first + model.weight + (1 + state.doubles) * second

        fast = fgpu.compile(step)
        fast(values(), values())
        for change in [
            lambda: model.weight.data.add_(1),
            lambda: setattr(model.weight, "data", values()),
            lambda: setattr(model, "weight", torch.nn.Parameter(values())),
            lambda: setattr(state, "swaps", True),
            lambda: setattr(state, "doubles", True),
            lambda: setattr(state, "swaps", False),
            lambda: setattr(state, "doubles", False),
        ]:
            change()
            x, y = values(), values()
            early, graphs = self.runs_of(partial(fast, x, y), expected(x, y))
            self.assertEqual(early, 1)
            self.assertGreater(graphs, 1)
            assert_close(fast(x, x + 1), expected(x, x + 1))
            self.assertEqual(self.runs_of(partial(fast, y, x), expected(y, x)), (1, 1))

    def test_an_input_that_was_also_found_elsewhere_is_told_apart(self):
        state = types.SimpleNamespace(x=self.x)
        fast = fgpu.compile(lambda **_: add(state.x, state.x))
        fast(unused=self.x)
        self.assertEqual(self.runs_of(lambda: fast(unused=values()), 2 * self.x), (1, 2))

    def test_weights_that_keep_changing_waste_one_run(self):
        model, runs = Shift().eval(), []
        fast = fgpu.compile(model)
        fast(self.x)
        for change in [1, 1, 1, 0, 0]:
            if change:
                model.weight.data.add_(1)
            runs.append(self.runs_of(lambda: fast(self.x), 3 * self.x + model.weight))
        self.assertEqual(runs, [(1, 2), (0, 1), (0, 1), (0, 1), (1, 1)])

    def test_wrong_guesses_are_rationed(self):
        self.enterContext(mock.patch.multiple("fgpu._torch.head_start", _PRICE=4, _MOST_CREDIT=8))
        fast = fgpu.compile(lambda x, rows: add(x, x).view(rows, -1))
        fast(self.x, 4)
        early = [
            self.runs_of(partial(fast, self.x, rows), 2 * self.x.view(rows, -1))[0]
            for rows in 5 * [2, 4]
        ]
        self.assertEqual(early, [1, 1, 0, 0, 1, 0, 0, 0, 1, 0])

    def test_a_call_that_failed_leaves_no_results_behind(self):
        self.enterContext(mock.patch("fgpu._torch.head_start._MOST_CREDIT", 1000))
        fast = fgpu.compile(lambda x, rows: add(x, x).view(rows, -1))
        fast(self.x, 2)
        self.assertRaises(RuntimeError, fast, self.x, 3)
        self.x += 1
        assert_close(fast(self.x, 2), 2 * self.x.view(2, -1))

    def test_other_arguments_wait_for_the_checks(self):
        fast, short = fgpu.compile(lambda x: add(x[0], x[0])), values(512)[None]
        for x in [self.x[None], short, [self.x], [self.x], self.x[None], short]:
            self.assertEqual(self.runs_of(partial(fast, x), 2 * x[0])[0], 0)

    def test_a_cache_and_a_demand_wait_for_the_checks(self):
        fast = fgpu.compile(Accumulator().eval())
        fast(self.x)
        self.assertEqual(self.runs_of(lambda: fast(self.x), 3 * self.x), (0, 1))
        self.enterContext(mock.patch.object(no_gpu.Confinement, "has_demand", True))
        fast = fgpu.compile(lambda x: add(x, x))
        fast(self.x)
        self.assertEqual(self.runs_of(lambda: fast(self.x), 2 * self.x), (0, 1))


class Programs(unittest.TestCase):
    def is_harmless(self, function, *args):
        from fgpu._torch import inductor, tracer

        programs = []

        def trace(graph, args):
            programs.append(tracer.trace(graph, args).program)
            return graph.run(args)

        inductor.compile_function(function, 66, lambda graph: partial(trace, graph))(*args)
        return programs[0].is_harmless

    def test_a_harmless_one_has_only_inductors_kernels_and_no_index_or_effect(self):
        x, index = values(), torch.arange(4)
        self.assertTrue(self.is_harmless(lambda: x.sin().softmax(0)))
        self.enterContext(torch._inductor.config.patch(assert_indirect_indexing=False))
        for cause, function in {
            "a computed index": lambda: x[x.long()],
            "an index with no assert": lambda: torch.searchsorted(x[:4], x, sorter=index),
            "a write": lambda: x.add_(1),
            "a user's kernel": lambda: add(x, x),
            "a fallback": lambda: torch.kthvalue(x.sin(), 1),
        }.items():
            with self.subTest(cause):
                self.assertFalse(self.is_harmless(function))


if __name__ == "__main__":
    unittest.main()
