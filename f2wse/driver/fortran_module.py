"""Generates the module `f2wse_host`, which spliced code calls.

Standard Fortran needs a procedure for each type and rank. Each only hands addresses to `f2wse_link`, so a
section is never copied and the launcher can see which arrays overlap.
"""

import itertools
import os
from collections.abc import Iterable, Iterator

# declaration: (NumPy's letter for its class, bytes)
_TYPES = {
    "real(c_float)": ("f", 4),
    "real(c_double)": ("f", 8),
    "integer(c_int8_t)": ("i", 1),
    "integer(c_int16_t)": ("i", 2),
    "integer(c_int32_t)": ("i", 4),
    "integer(c_int64_t)": ("i", 8),
    "logical(c_bool)": ("b", 1),
    "logical(2)": ("b", 2),
    "logical(4)": ("b", 4),
    "logical(8)": ("b", 8),
}
RANKS = range(5)
_PIECE = 80  # characters of a literal on one line


def open_procedure(python: str, folder: str, stamp: str, main: str = "f2wse.host.launcher") -> str:
    """All that differs between translations. It is kept out of the module, so a change recompiles little."""
    return f"""\
! Where the launcher and this translation are. Written by f2wse.
recursive subroutine f2wse_open(region)
  use f2wse_link, only: link_open
  implicit none
  character(*), intent(in) :: region
  character(*), parameter :: python = {_literal(python)}
  character(*), parameter :: folder = {_literal(folder)}
  call link_open(region, python, {_literal(main)}, folder, {_literal(stamp)})
end subroutine f2wse_open
"""


def host_module(ranks: Iterable[int] = RANKS) -> str:
    """Each rank adds a tenth of a second to the build."""
    specifics = list(itertools.product(_TYPES, ranks))
    generics: list[str] = []
    procedures: list[str] = []
    for action in ("put", "get"):
        generics.append(f"  interface f2wse_{action}")
        generics += (f"    module procedure {_name(action, *specific)}" for specific in specifics)
        generics += [f"    module procedure {action}_string", f"  end interface f2wse_{action}", ""]
        procedures += _string_procedure(action)
        procedures += (line for specific in specifics for line in _procedure(action, *specific))
    newline = "\n"
    return f"""\
! What the translated program calls. Written by f2wse.
module f2wse_host
  use, intrinsic :: iso_c_binding
  use f2wse_link, f2wse_run => link_run, f2wse_decline => link_decline, f2wse_close => link_close, &
      f2wse_enter => link_enter, f2wse_leave => link_leave, f2wse_locate => link_locate, &
      f2wse_wanted => link_wanted, f2wse_skip => link_skip, f2wse_replaying => link_replaying, &
      f2wse_meet => link_meet, f2wse_resume => link_resume, f2wse_step => link_step
  implicit none
  private
  public :: f2wse_open, f2wse_wanted, f2wse_put, f2wse_get, f2wse_run, f2wse_decline, f2wse_close
  public :: f2wse_enter, f2wse_leave, f2wse_locate, f2wse_skip, f2wse_replaying
  public :: f2wse_meet, f2wse_resume, f2wse_step, f2wse_ticks, f2wse_is_shift

  ! Spliced code sets this to enter an inlined procedure again, for a call-out or for its saved variables.
  integer, public :: f2wse_entry = 0

  interface
    recursive subroutine f2wse_open(region)
      character(*), intent(in) :: region
    end subroutine f2wse_open
  end interface

{newline.join(generics)}
contains

  ! How often `step` is added to `start` until that, plus `offset`, reaches `limit` or, `strictly`, passes it.
  recursive integer(c_int32_t) function f2wse_ticks( &
      start, step, offset, limit, strictly) result(ticks)
    real(c_double), intent(in) :: start, step, offset, limit
    logical(4), intent(in) :: strictly
    real(c_double), volatile :: time
    ticks = huge(ticks)
    if (.not. limit - offset - start < 1e9_c_double * step) return  ! no run gets so far
    time = start
    do ticks = 0, huge(ticks) - 1
      if (time + offset > limit .or. (time + offset >= limit .and. .not. strictly)) return
      time = time + step
    end do
  end function f2wse_ticks

  ! Whether the entries between the two ends count up by one.
  recursive logical function f2wse_is_shift(list, first, last) result(is_shift)
    integer(c_int32_t), intent(in) :: list(:), first, last
    is_shift = 1 <= first .and. first < last .and. last <= size(list)
    if (is_shift) is_shift = all(list(first + 2:last - 1) == list(first + 1:last - 2) + 1)
  end function f2wse_is_shift

{newline.join(procedures)}
end module f2wse_host
"""


def _name(action: str, declaration: str, rank: int) -> str:
    letter, size = _TYPES[declaration]
    return f"{action}_{letter}{size}_rank{rank}"


def _procedure(action: str, declaration: str, rank: int) -> Iterator[str]:
    letter, size = _TYPES[declaration]
    # A get has no intent, because a hook may hand it the counter of a loop, which then stays as it is.
    name, intent = _name(action, declaration, rank), ", intent(in)" if action == "put" else ""
    shape = f"({', '.join(':' * rank)})" if rank else ""
    yield f"  recursive subroutine {name}(name, x)"
    yield "    character(*), intent(in) :: name"
    yield f"    {declaration}{intent}, target :: x{shape}"
    yield f"    type(c_ptr) :: corners(0:{rank})"
    if rank:
        yield "    if (size(x, kind=c_int64_t) > 0) then"
        for corner in range(rank + 1):
            index = (f"min(2, size(x, {d}))" if d == corner else "1" for d in range(1, rank + 1))
            yield f"      corners({corner}) = c_loc(x({', '.join(index)}))"
        yield "    end if"
    else:
        yield "    corners(0) = c_loc(x)"
    yield f"    call link_{action}(name, '{letter}', {size}_c_int64_t, shape(x, c_int64_t), corners)"
    yield f"  end subroutine {name}"
    yield ""


def _string_procedure(action: str) -> Iterator[str]:
    """A string passes as its bytes. The launcher only sees that a call-out leaves it as it was."""
    yield f"  recursive subroutine {action}_string(name, x)"
    yield "    character(*), intent(in) :: name"
    yield f"    character(*){', intent(in)' * (action == 'put')}, target :: x"
    yield "    type(c_ptr) :: corners(0:1)"
    yield "    if (len(x) > 0) corners = [c_loc(x(1:1)), c_loc(x(min(2, len(x)):min(2, len(x))))]"
    yield f"    call link_{action}(name, 'i', 1_c_int64_t, [len(x, c_int64_t)], corners)"
    yield f"  end subroutine {action}_string"
    yield ""


def _literal(text: str) -> str:
    """Any path, as plain ASCII. Compilers disagree about backslashes, so those are spelt out too."""
    pieces: list[str] = []
    for plain, group in itertools.groupby(os.fsencode(text), lambda b: 32 <= b < 127 and b not in b"'\\"):
        run = bytes(group)
        if plain:
            pieces += (f"'{run[at : at + _PIECE].decode()}'" for at in range(0, len(run), _PIECE))
        else:
            pieces += (" // ".join(f"char({b})" for b in run[at : at + 6]) for at in range(0, len(run), 6))
    return " &\n      // ".join(pieces)
