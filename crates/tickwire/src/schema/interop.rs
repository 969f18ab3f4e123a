//! [`Wire`](super::Wire) for other crates' types, each behind the feature of that name.
//!
//! A vector has the schema of an array, so builds that use different crates understand each other.

#[cfg(any(feature = "glam", feature = "bevy_ecs", feature = "mint"))]
use super::wire_trait::{HoldsFloats, HoldsRotations, IsPosition};
#[cfg(any(feature = "glam", feature = "bevy_ecs", feature = "mint", feature = "fixed"))]
use super::{SchemaError, Type, Wire, reader::Reader, wire_trait::HoldsNumbers, writer::Writer};

/// The bits of a quaternion without a `rotation` attribute: within about 0.01°.
#[cfg(any(feature = "glam", feature = "bevy_ecs", feature = "mint"))]
const QUATERNION_BITS: u8 = 15;

#[cfg(any(feature = "glam", feature = "bevy_ecs", feature = "mint"))]
macro_rules! as_array {
    ($array:ty, $ty:expr, $from:ident, $markers:tt: $($rust:ty),*) => {$(
        impl Wire for $rust {
            fn describe(_: u32) -> Result<Type, SchemaError> {
                $ty
            }

            fn write(&self, out: &mut Writer<'_, '_>) {
                <$array>::from(*self).write(out);
            }

            fn read(input: &mut Reader<'_>) -> Self {
                Self::$from(<$array>::read(input))
            }
        }
        as_array!(@mark $rust, $markers);
    )*};
    (@mark $rust:ty, [$($marker:ident),*]) => { $(impl $marker for $rust {})* };
}

#[cfg(any(feature = "glam", feature = "bevy_ecs", feature = "mint"))]
macro_rules! vectors {
    ($markers:tt: $($array:ty => $($rust:ty),*;)*) => {$(
        as_array!($array, Type::of::<$array>(), from, $markers: $($rust),*);
    )*};
}

/// For the types of whichever glam is in scope.
#[cfg(any(feature = "glam", feature = "bevy_ecs"))]
macro_rules! glam_types {
    () => {
        vectors! { [HoldsFloats, HoldsNumbers, IsPosition]:
            [f32; 2] => Vec2; [f32; 3] => Vec3, Vec3A; [f64; 2] => DVec2; [f64; 3] => DVec3;
        }
        vectors! { [HoldsFloats, HoldsNumbers]: [f32; 4] => Vec4; [f64; 4] => DVec4; }
        vectors! { [HoldsNumbers, IsPosition]:
            [i32; 2] => IVec2; [i32; 3] => IVec3; [u32; 2] => UVec2; [u32; 3] => UVec3;
        }
        vectors! { [HoldsNumbers]: [i32; 4] => IVec4; [u32; 4] => UVec4; }
        as_array!([f32; 4], Ok(Type::rotation(QUATERNION_BITS)), from_array, [HoldsRotations]: Quat);
        as_array!([f64; 4], Ok(Type::rotation(QUATERNION_BITS)), from_array, [HoldsRotations]: DQuat);
    };
}

#[cfg(feature = "glam")]
mod glam_types {
    use glam::*;

    use super::*;

    glam_types!();
}

/// Bevy's vectors are those of an older glam.
#[cfg(feature = "bevy_ecs")]
mod bevy_glam_types {
    use bevy_glam::*;

    use super::*;

    glam_types!();
}

#[cfg(feature = "mint")]
mod mint_types {
    use mint::*;

    use super::*;

    vectors! { [HoldsFloats, HoldsNumbers, IsPosition]:
        [f32; 2] => Vector2<f32>, Point2<f32>; [f32; 3] => Vector3<f32>, Point3<f32>;
        [f64; 2] => Vector2<f64>, Point2<f64>; [f64; 3] => Vector3<f64>, Point3<f64>;
    }
    vectors! { [HoldsFloats, HoldsNumbers]: [f32; 4] => Vector4<f32>; [f64; 4] => Vector4<f64>; }
    vectors! { [HoldsNumbers, IsPosition]:
        [i32; 2] => Vector2<i32>, Point2<i32>; [i32; 3] => Vector3<i32>, Point3<i32>;
    }
    as_array!([f32; 4], Ok(Type::rotation(QUATERNION_BITS)), from, [HoldsRotations]: Quaternion<f32>);
    as_array!([f64; 4], Ok(Type::rotation(QUATERNION_BITS)), from, [HoldsRotations]: Quaternion<f64>);
}

/// A fixed-point number travels exactly, as the integer inside it. A `range` counts in that too.
#[cfg(feature = "fixed")]
mod fixed_types {
    use fixed::*;

    use super::*;

    macro_rules! fixed_point {
        ($($rust:ident: $bits:ty),*) => {$(
            impl<Frac: 'static> Wire for $rust<Frac> {
                fn describe(depth: u32) -> Result<Type, SchemaError> {
                    <$bits>::describe(depth)
                }

                fn write(&self, out: &mut Writer<'_, '_>) {
                    self.to_bits().write(out);
                }

                fn read(input: &mut Reader<'_>) -> Self {
                    Self::from_bits(<$bits>::read(input))
                }
            }

            impl<Frac> HoldsNumbers for $rust<Frac> {}
        )*};
    }

    fixed_point!(FixedI8: i8, FixedI16: i16, FixedI32: i32, FixedI64: i64, FixedI128: i128);
    fixed_point!(FixedU8: u8, FixedU16: u16, FixedU32: u32, FixedU64: u64, FixedU128: u128);
}

/// Bevy's ids mean nothing on another machine. So `bevy_tickwire` maps each to a stand-in, which holds the id
/// of the entity that travels and is never a live one of Bevy's.
#[cfg(feature = "bevy_ecs")]
mod bevy_types {
    use bevy_ecs::entity::{Entity as BevyEntity, EntityGeneration, EntityIndex};

    use crate::schema::{Entity, SchemaError, Type, Wire, reader::Reader, writer::Writer};

    const STAND_IN: EntityGeneration = EntityGeneration::from_bits(u32::MAX);

    impl From<Entity> for BevyEntity {
        fn from(entity: Entity) -> Self {
            let index = entity.id().and_then(EntityIndex::from_raw_u32);
            index
                .map_or(Self::PLACEHOLDER, |index| Self::from_index_and_generation(index, STAND_IN))
        }
    }

    /// It gives back one that is no stand-in.
    impl TryFrom<BevyEntity> for Entity {
        type Error = BevyEntity;

        fn try_from(entity: BevyEntity) -> Result<Self, BevyEntity> {
            match entity {
                _ if entity == BevyEntity::PLACEHOLDER => Ok(Self::NONE),
                _ if entity.generation() == STAND_IN => Ok(Self::from_id(entity.index_u32())),
                _ => Err(entity),
            }
        }
    }

    impl Wire for BevyEntity {
        fn describe(_: u32) -> Result<Type, SchemaError> {
            Ok(Type::Entity)
        }

        fn write(&self, out: &mut Writer<'_, '_>) {
            out.entity(Entity::try_from(*self).unwrap_or_else(|entity| {
                tracing::warn!("{entity} is sent as no entity, since it was not mapped: mark its field `#[entities]`, and outside a component use `map_entities_in`");
                Entity::NONE
            }));
        }

        fn read(input: &mut Reader<'_>) -> Self {
            input.entity().into()
        }
    }
}
