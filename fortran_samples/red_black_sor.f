C     Red-black over-relaxation in FORTRAN 77, until the largest change
C     is small: fixed form, COMMON, labelled loops, and a reduction.
! launches: 1
      PROGRAM SOR
      PARAMETER (M = 12, N = 9)
      COMMON /GRID/ U(M,N), F(M,N)
      DO 10 J = 1, N
      DO 10 I = 1, M
         U(I,J) = MOD(3*I*I + 7*J, 13) / 13.0
         F(I,J) = 0.01 * MOD(I*J, 5)
   10 CONTINUE
      CALL RELAX(1.5, 1.0E-2, ITER)
      WRITE (*, '(A, I4)') 'ITERATIONS', ITER
      WRITE (*, '(6E15.6)') U
      END

      SUBROUTINE RELAX(OMEGA, TOL, ITER)
      PARAMETER (M = 12, N = 9)
      COMMON /GRID/ U(M,N), F(M,N)
      DO 40 ITER = 1, 100
         BIG = 0.0
         DO 30 KOLOUR = 0, 1
            DO 20 J = 2, N - 1
            DO 20 I = 2 + MOD(J + KOLOUR, 2), M - 1, 2
               R = 0.25 * (U(I-1,J) + U(I+1,J) + U(I,J-1) + U(I,J+1)
     &                     - F(I,J)) - U(I,J)
               U(I,J) = U(I,J) + OMEGA * R ! hot
               BIG = MAX(BIG, ABS(R)) ! hot
   20       CONTINUE
   30    CONTINUE
         IF (BIG .LT. TOL) EXIT
   40 CONTINUE
      END
