"""Keeps weights and caches in colored memory between calls, in step with their tensors.

A tensor tells of any write to it by ceasing to be copy-on-write. The other way, a tensor whose
mirror a call has changed gets a class that fetches the new contents when it is next used. So a
decoder's cache is not copied for each token. Until then it is sealed, because a few functions, such
as `torch.tensor`, ask no `__torch_function__`.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from . import seals
from .confine import Confinement

#: Calls take turns, since they share mirrors and scratch memory.
lock = threading.RLock()

_of_storage: WeakIdKeyDictionary = WeakIdKeyDictionary()
#: The mirrors that are newer than their tensors. They must outlive the models that changed them.
_ahead: set["Mirror"] = set()

#: A storage's own Python object, and one tensor.
_SOLE_USERS = 2
_METADATA = {
    *(getattr(torch.Tensor, it).__get__ for it in ("shape", "dtype", "device", "ndim", "is_cuda")),
    *(torch.Tensor.size, torch.Tensor.dim, torch.Tensor.numel, torch.Tensor.stride),
}


def _nothing() -> None:
    return None


class Mirror:
    """A colored copy of a stretch of some storage."""

    #: How often any mirror has let go of what it held, by which `Residents` tells that none has.
    epoch = 0

    def __init__(self, confinement: Confinement, length: int) -> None:
        self.buffer = confinement.client.empty(length, np.uint8)
        self._confinement = confinement
        self._storage: Callable[[], Any] = _nothing
        self._tensor: Callable[[], Any] = _nothing
        self._start = 0
        self._writer = 0

    @classmethod
    def of(
        cls, confinement: Confinement, tensor: torch.Tensor, start: int, length: int
    ) -> "Mirror":
        """The one that another shape or model has for this stretch, or a new one."""
        for mirror in _of_storage.get(tensor.untyped_storage(), ()):
            if (mirror._start, mirror.buffer.nbytes) == (start, length):
                return mirror  # type: ignore[no-any-return]
        return cls(confinement, length)

    def hold(self, tensor: torch.Tensor, offset: int) -> None:
        """Gets the contents of the stretch in which `tensor` lies at `offset`, unless it has them."""
        start = tensor.storage_offset() * tensor.element_size() - offset
        is_same = self._storage() is tensor.untyped_storage() and self._start == start
        if not (is_same and torch._C._is_cow_tensor(tensor)):
            self._load(tensor, start)

    def _load(self, tensor: torch.Tensor, start: int) -> None:
        storage = tensor.untyped_storage()
        self._write_back()
        self.forget()
        update(tensor)
        if not torch._C._is_cow_tensor(tensor):
            _forget_all(storage)
        self._confinement.client.stream.copy_in(self.buffer, storage.data_ptr() + start)
        self._storage, self._start = weakref.ref(storage), start
        _of_storage.setdefault(storage, weakref.WeakSet()).add(self)
        _watch(tensor)

    def note_written(self, tensor: torch.Tensor) -> None:
        """A call has changed it, as the argument `tensor`."""
        if self not in _ahead:
            _ahead.add(self)
            _forget_all(tensor.untyped_storage())
        self._tensor, self._writer = weakref.ref(tensor), threading.get_ident()

    def forget(self) -> None:
        """Holds nothing from now on."""
        if (storage := self._storage()) is not None:
            _of_storage[storage].discard(self)
        self._storage = _nothing
        _ahead.discard(self)
        Mirror.epoch += 1

    def _write_back(self) -> None:
        if self not in _ahead:
            return
        _ahead.remove(self)
        tensor, storage = self._tensor(), self._storage()
        if type(tensor) is _Stale:
            seals.unseal(tensor)
        if storage is not None:
            with self._confinement.in_order():
                address = storage.data_ptr() + self._start
                self._confinement.client.stream.copy_out(address, self.buffer)
            if tensor is not None:
                _watch(tensor)
        # This comes last, since another thread uses a plain tensor without the lock.
        if type(tensor) is _Stale:
            tensor.__class__ = torch.Tensor

    def _guard(self) -> None:
        """Has its tensor fetch the contents at its next use, or else hands them over now."""
        tensor, storage = self._tensor(), self._storage()
        is_sole = storage is not None and torch._C._storage_Use_Count(storage._cdata) <= _SOLE_USERS
        if type(tensor) is torch.Tensor and is_sole and torch._C._is_cow_tensor(tensor):
            seals.seal(tensor)
            tensor.__class__ = _Stale
        else:
            self._write_back()


class Residents:
    """The mirrors of a call's arguments.

    The GPU waits while they are checked, and a model has hundreds. So it first looks, with no step
    in Python for each, whether all is as the last call left it.
    """

    def __init__(self) -> None:
        self._positions: list[int] = []
        self._mirrors: list[tuple[Mirror, int]] = []
        self._held: object = None

    def add(self, mirror: Mirror, position: int, offset: int) -> None:
        """The argument at `position` lies at `offset` in `mirror`."""
        self._positions.append(position)
        self._mirrors.append((mirror, offset))

    def hold(self, args: Sequence[Any]) -> bool:
        """Says whether any mirror had other contents."""
        tensors = [args[it] for it in self._positions]
        storages = list(map(weakref.ref, map(torch.Tensor.untyped_storage, tensors)))
        places = (storages, list(map(torch.Tensor.storage_offset, tensors)))
        if self._held == (Mirror.epoch, places) and all(map(torch._C._is_cow_tensor, tensors)):
            return False
        before = Mirror.epoch
        for (mirror, offset), tensor in zip(self._mirrors, tensors, strict=True):
            mirror.hold(tensor, offset)
        self._held = (Mirror.epoch, places)
        return Mirror.epoch != before


class _Stale(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function not in _METADATA:
                with lock:
                    for stale in pytree.tree_leaves((args, kwargs)):
                        if type(stale) is cls:
                            update(stale)
            return function(*args, **(kwargs or {}))


def update(tensor: torch.Tensor) -> None:
    """Gives `tensor` what calls have written to its mirrors."""
    for mirror in list(_of_storage.get(seals.storage_of(tensor), ())):
        mirror._write_back()


@contextlib.contextmanager
def unguarded() -> Iterator[None]:
    """For a compiled call, whose guards expect plain tensors."""
    with lock:
        for mirror in list(_ahead):
            if mirror._writer != threading.get_ident():
                # Its own thread may use it meanwhile.
                mirror._write_back()
            elif type(tensor := mirror._tensor()) is _Stale:
                seals.unseal(tensor)
                tensor.__class__ = torch.Tensor
        try:
            yield
        finally:
            for mirror in list(_ahead):
                mirror._guard()


def _forget_all(storage: torch.UntypedStorage) -> None:
    """Forgets the mirrors of `storage`, but for those that are ahead of it."""
    for mirror in list(_of_storage.get(storage, ())):
        if mirror not in _ahead:
            mirror.forget()


def _watch(tensor: torch.Tensor) -> None:
    # Memory that PyTorch did not allocate cannot be watched, and so is copied for each call.
    with contextlib.suppress(RuntimeError), torch._C.DisableTorchFunctionSubclass():
        # The clone goes at once, so a write will find nothing to copy.
        torch._lazy_clone(tensor)
