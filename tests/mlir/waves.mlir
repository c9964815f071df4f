!grid = !stencil.field<[-1,8]x[-2,6]xf32>
!line = !stencil.field<[0,5]xf32>
!temp = !stencil.temp<?x?xf32>

// Three time levels, a coefficient of lower rank, and a number that the loop carries.
func.func @waves(%old: !grid, %now: !grid, %new: !stencil.field<?x?xf32>, %speed: !line, %steps: index, %gain: f32) -> f32 {
  %next = stencil.cast %new : !stencil.field<?x?xf32> -> !grid
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = stencil.load %now : !grid -> !temp
  %a, %b, %c, %factor = scf.for %t = %c0 to %steps step %c1 iter_args(%p = %old, %q = %now, %r = %next, %g = %gain) -> (!grid, !grid, !grid, f32) {
    %before = stencil.load %p : !grid -> !temp
    %present = stencil.load %q : !grid -> !temp
    %speeds = stencil.load %speed : !line -> !stencil.temp<?xf32>
    %slope = stencil.apply(%u = %present : !temp) -> (!temp) {
      %here = stencil.access %u[0, 0] : !temp
      %west = stencil.access %u[-1, 0] : !temp
      %d = arith.subf %here, %west : f32
      %zero = arith.constant 0.0 : f32
      %rises = arith.cmpf ugt, %d, %zero : f32
      %limited = scf.if %rises -> (f32) {
        %root = math.sqrt %d : f32
        scf.yield %root : f32
      } else {
        scf.yield %d : f32
      }
      stencil.return %limited : f32
    }
    %kept = stencil.buffer %slope : !temp -> !temp
    %left = stencil.apply(%s = %kept : !temp, %o = %before : !temp, %w = %speeds : !stencil.temp<?xf32>, %k = %g : f32) -> (!temp) {
      %east = stencil.access %s[1, 0] : !temp
      %below = stencil.access %o[0, -2] : !temp
      %v = stencil.access %w[_, 0] : !stencil.temp<?xf32>
      %push = math.fma %east, %v, %below : f32
      %scaled = arith.mulf %push, %k : f32
      stencil.return %scaled : f32
    }
    %right = stencil.apply(%u = %first : !temp, %n = %t : index) -> (!temp) {
      %j = stencil.index 1 <[0, 2]>
      %sum = arith.addi %j, %n : index
      %whole = arith.index_cast %sum : index to i32
      %real = arith.sitofp %whole : i32 to f32
      %above = stencil.access %u[0, 1] : !temp
      %small = arith.divf %above, %real : f32
      %top = arith.maximumf %small, %above : f32
      stencil.return %top : f32
    }
    %both = stencil.combine 0 at 4 lower = (%left : !temp) upper = (%right : !temp) : !temp
    stencil.store %both to %r(<[0, 0], [7, 5]>) : !temp to !grid
    %decay = arith.constant 0.75 : f32
    %less = arith.mulf %g, %decay : f32
    scf.yield %q, %r, %p, %less : !grid, !grid, !grid, f32
  }
  // The latest level is found by the loop's name for it, and the first buffer by its own.
  %latest = stencil.load %b : !grid -> !temp
  %negated = stencil.apply(%u = %latest : !temp) -> (!temp) {
    %x = stencil.access %u[0, 0] : !temp
    %y = arith.negf %x : f32
    stencil.return %y : f32
  }
  stencil.store %negated to %old(<[0, 0], [2, 5]>) : !temp to !grid
  func.return %factor : f32
}
