//! The typed table of element-wise methods and operators, for every handle that has them.
//!
//! Each macro here passes its rows to another macro, which writes the code for one kind of handle.
//! That one must have [`Operation`](crate::graph::build::Operation), `Op`, `Function` and the
//! bounds in scope, and must call its element type `T`.

/// Calls `$stamp!` with rows of the form
/// `/// docs \n Bound: fn name(operand: Element, ..)[parameter: Type] -> Element = operation;`.
///
/// An operand is an array or a scalar with such elements. A parameter is a plain Rust value, which
/// the operation may mention. The operation is anything that converts to an `Operation`.
macro_rules! scalar_methods {
    ($stamp:ident) => {
        $stamp! {
            /// Whether the elements are equal.
            Scalar: fn eq(other: T) -> bool = Op::Eq;
            /// Whether the elements differ.
            Scalar: fn ne(other: T) -> bool = Op::Ne;
            /// Whether the element is less than the other.
            Ordered: fn lt(other: T) -> bool = Op::Lt;
            /// Whether the element is less than or equal to the other.
            Ordered: fn le(other: T) -> bool = Op::Le;
            /// Whether the element is greater than the other.
            Ordered: fn gt(other: T) -> bool = Operation::Gt;
            /// Whether the element is greater than or equal to the other.
            Ordered: fn ge(other: T) -> bool = Operation::Ge;
            /// The greater element, or NaN if either is NaN.
            Ordered: fn maximum(other: T) -> T = Op::Maximum;
            /// The lesser element, or NaN if either is NaN.
            Ordered: fn minimum(other: T) -> T = Op::Minimum;
            /// The element, raised to `min` and then lowered to `max`. NaN stays NaN.
            Real: fn clamp(min: T, max: T) -> T = Operation::Clamp;
            /// The quotient whose remainder is not negative.
            Real: fn div_euclid(divisor: T) -> T = Function::DivEuclid;
            /// The least remainder that is not negative.
            Real: fn rem_euclid(divisor: T) -> T = Function::RemEuclid;
            /// The absolute value.
            Signed: fn abs() -> T = Op::Abs;
            /// 1 or -1 by the sign. The integer 0 gives 0, and NaN gives NaN.
            Signed: fn signum() -> T = Function::Signum;

            /// The square root.
            Analytic: fn sqrt() -> T = Op::Sqrt;
            /// The reciprocal.
            Analytic: fn recip() -> T = Operation::Recip;
            /// A fixed whole power, by repeated squaring.
            Analytic: fn powi()[exponent: i32] -> T = Function::Powi(exponent);
            /// The element to the power `exponent`.
            Analytic: fn powf(exponent: T) -> T = Function::Powf;
            /// The exponential function.
            Analytic: fn exp() -> T = Function::Exp;
            /// The natural logarithm.
            Analytic: fn ln() -> T = Function::Ln;
            /// The sine.
            Analytic: fn sin() -> T = Function::Sin;
            /// The cosine.
            Analytic: fn cos() -> T = Function::Cos;
            /// The tangent.
            Analytic: fn tan() -> T = Function::Tan;
            /// The hyperbolic sine.
            Analytic: fn sinh() -> T = Function::Sinh;
            /// The hyperbolic cosine.
            Analytic: fn cosh() -> T = Function::Cosh;
            /// The hyperbolic tangent.
            Analytic: fn tanh() -> T = Function::Tanh;

            /// `self * factor + addend`, rounded once.
            Float: fn mul_add(factor: T, addend: T) -> T = Op::MulAdd;
            /// The element rounded down.
            Float: fn floor() -> T = Op::Floor;
            /// The element rounded up.
            Float: fn ceil() -> T = Op::Ceil;
            /// The element rounded towards zero.
            Float: fn trunc() -> T = Op::Trunc;
            /// The nearest whole number, with ties away from zero.
            Float: fn round() -> T = Function::Round;
            /// The nearest whole number, with ties to even.
            Float: fn round_ties_even() -> T = Op::RoundTiesEven;
            /// What `trunc` removes.
            Float: fn fract() -> T = Function::Fract;
            /// The element with the sign of `sign`.
            Float: fn copysign(sign: T) -> T = Function::Copysign;
            /// The cube root.
            Float: fn cbrt() -> T = Function::Cbrt;
            /// The length of the vector `(self, other)`, without overflow on the way.
            Float: fn hypot(other: T) -> T = Function::Hypot;
            /// 2 to the power of the element.
            Float: fn exp2() -> T = Function::Exp2;
            /// `exp(self) - 1`, accurate near 0.
            Float: fn exp_m1() -> T = Function::ExpM1;
            /// `ln(1 + self)`, accurate near 0.
            Float: fn ln_1p() -> T = Function::Ln1p;
            /// The logarithm to the base 2.
            Float: fn log2() -> T = Function::Log2;
            /// The logarithm to the base 10.
            Float: fn log10() -> T = Function::Log10;
            /// The logarithm to any base.
            Float: fn log(base: T) -> T = Operation::Log;
            /// The inverse sine.
            Float: fn asin() -> T = Function::Asin;
            /// The inverse cosine.
            Float: fn acos() -> T = Function::Acos;
            /// The inverse tangent.
            Float: fn atan() -> T = Function::Atan;
            /// The angle of the point `(x, self)`.
            Float: fn atan2(x: T) -> T = Function::Atan2;
            /// The inverse hyperbolic sine.
            Float: fn asinh() -> T = Function::Asinh;
            /// The inverse hyperbolic cosine.
            Float: fn acosh() -> T = Function::Acosh;
            /// The inverse hyperbolic tangent.
            Float: fn atanh() -> T = Function::Atanh;
            /// The error function.
            Float: fn erf() -> T = Function::Erf;
            /// `1 / (1 + exp(-self))`.
            Float: fn sigmoid() -> T = Function::Sigmoid;
            /// Radians converted to degrees.
            Float: fn to_degrees() -> T = Operation::ToDegrees;
            /// Degrees converted to radians.
            Float: fn to_radians() -> T = Operation::ToRadians;
            /// Whether the element is NaN.
            Float: fn is_nan() -> bool = Function::IsNan;
            /// Whether the element is infinite.
            Float: fn is_infinite() -> bool = Function::IsInfinite;
            /// Whether the element is neither infinite nor NaN.
            Float: fn is_finite() -> bool = Function::IsFinite;
            /// Whether the element is finite, and neither zero nor subnormal.
            Float: fn is_normal() -> bool = Function::IsNormal;
            /// Whether the element is subnormal.
            Float: fn is_subnormal() -> bool = Function::IsSubnormal;
            /// Whether the sign bit is set.
            Float: fn is_sign_negative() -> bool = Function::IsSignNegative;
            /// Whether the sign bit is clear.
            Float: fn is_sign_positive() -> bool = Function::IsSignPositive;

            /// The element to the power `exponent`, wrapping. A plain number is built into the
            /// code, as for `powi`.
            Integer: fn pow(exponent: u32) -> T = Function::Pow;
            /// The distance between the elements.
            Integer: fn abs_diff(other: T) -> T::Unsigned = Function::AbsDiff;
            /// The sum, limited to the range of the type.
            Integer: fn saturating_add(other: T) -> T = Function::SaturatingAdd;
            /// The difference, limited to the range of the type.
            Integer: fn saturating_sub(other: T) -> T = Function::SaturatingSub;
            /// The product, limited to the range of the type.
            Integer: fn saturating_mul(other: T) -> T = Function::SaturatingMul;
            /// The same as `+`, which also wraps.
            Integer: fn wrapping_add(other: T) -> T = Op::Add;
            /// The same as `-`, which also wraps.
            Integer: fn wrapping_sub(other: T) -> T = Op::Sub;
            /// The same as `*`, which also wraps.
            Integer: fn wrapping_mul(other: T) -> T = Op::Mul;
            /// The same as unary `-`, which also wraps.
            Integer: fn wrapping_neg() -> T = Op::Neg;
            /// The number of bits that are set.
            Integer: fn count_ones() -> u32 = Function::CountOnes;
            /// The number of bits that are clear.
            Integer: fn count_zeros() -> u32 = Function::CountZeros;
            /// The number of clear bits above the highest that is set.
            Integer: fn leading_zeros() -> u32 = Function::LeadingZeros;
            /// The number of clear bits below the lowest that is set.
            Integer: fn trailing_zeros() -> u32 = Function::TrailingZeros;
            /// The bits rotated upwards.
            Integer: fn rotate_left(amount: u32) -> T = Function::RotateLeft;
            /// The bits rotated downwards.
            Integer: fn rotate_right(amount: u32) -> T = Function::RotateRight;
            /// The bytes in the opposite order.
            Integer: fn swap_bytes() -> T = Function::SwapBytes;
            /// The bits in the opposite order.
            Integer: fn reverse_bits() -> T = Function::ReverseBits;

            /// The real part.
            ComplexNumber: fn re() -> T::Part = Operation::Re;
            /// The imaginary part.
            ComplexNumber: fn im() -> T::Part = Operation::Im;
            /// The complex conjugate.
            ComplexNumber: fn conj() -> T = Operation::Conj;
            /// The modulus.
            ComplexNumber: fn norm() -> T::Part = Operation::Norm;
            /// The square of the modulus.
            ComplexNumber: fn norm_sqr() -> T::Part = Operation::NormSqr;
            /// The angle in the complex plane.
            ComplexNumber: fn arg() -> T::Part = Operation::Arg;
        }
    };
}

/// Calls `$stamp!` once for each binary operator, as
/// `Bound: Trait::method, AssignTrait::assign_method = Op::Name`.
macro_rules! binary_operators {
    ($stamp:ident) => {
        $stamp!(Number: Add::add, AddAssign::add_assign = Op::Add);
        $stamp!(Number: Sub::sub, SubAssign::sub_assign = Op::Sub);
        $stamp!(Number: Mul::mul, MulAssign::mul_assign = Op::Mul);
        $stamp!(Number: Div::div, DivAssign::div_assign = Op::Div);
        $stamp!(Real: Rem::rem, RemAssign::rem_assign = Op::Rem);
        $stamp!(Bits: BitAnd::bitand, BitAndAssign::bitand_assign = Op::And);
        $stamp!(Bits: BitOr::bitor, BitOrAssign::bitor_assign = Op::Or);
        $stamp!(Bits: BitXor::bitxor, BitXorAssign::bitxor_assign = Op::Xor);
        $stamp!(Integer: Shl::shl, ShlAssign::shl_assign = Op::Shl);
        $stamp!(Integer: Shr::shr, ShrAssign::shr_assign = Op::Shr);
    };
}

/// Calls `$stamp!` once for each unary operator, as `Bound: Trait::method = Op::Name`.
macro_rules! unary_operators {
    ($stamp:ident) => {
        $stamp!(Number: Neg::neg = Op::Neg);
        $stamp!(Bits: Not::not = Op::Not);
    };
}

/// Calls `$stamp!(Type, arguments..)` for each type within a bound.
macro_rules! each_type {
    (Scalar, $stamp:ident $arguments:tt) => {
        each_type!(Number, $stamp $arguments);
        each_type!([bool], $stamp $arguments);
    };
    (Number, $stamp:ident $arguments:tt) => {
        each_type!(Real, $stamp $arguments);
        each_type!([num_complex::Complex<f32>, num_complex::Complex<f64>], $stamp $arguments);
    };
    (Real, $stamp:ident $arguments:tt) => {
        each_type!(Integer, $stamp $arguments);
        each_type!([f32, f64], $stamp $arguments);
        #[cfg(feature = "half")]
        each_type!([half::f16, half::bf16], $stamp $arguments);
    };
    (Bits, $stamp:ident $arguments:tt) => {
        each_type!(Integer, $stamp $arguments);
        each_type!([bool], $stamp $arguments);
    };
    (Integer, $stamp:ident $arguments:tt) => {
        each_type!([i8, i16, i32, i64, isize, u8, u16, u32, u64, usize], $stamp $arguments);
    };
    ([$type:ty], $stamp:ident ($($argument:tt)*)) => {
        $stamp!($type, $($argument)*);
    };
    ([$($type:ty),*], $stamp:ident $arguments:tt) => {
        $(each_type!([$type], $stamp $arguments);)*
    };
}

/// Calls `$stamp!(A a 0, B b 1, ..)` for each length of tuple that the API takes: a type, a second
/// name and the field's number for each member.
macro_rules! each_tuple {
    ($stamp:ident) => {
        each_tuple!($stamp [] A A2 0, B B2 1, C C2 2, D D2 3, E E2 4, F F2 5, G G2 6, H H2 7,);
    };
    ($stamp:ident [$($done:tt)*] $first:ident $second:ident $field:tt, $($rest:tt)*) => {
        $stamp!($($done)* $first $second $field);
        each_tuple!($stamp [$($done)* $first $second $field,] $($rest)*);
    };
    ($stamp:ident [$($done:tt)*]) => {};
}

pub(crate) use {binary_operators, each_tuple, each_type, scalar_methods, unary_operators};
