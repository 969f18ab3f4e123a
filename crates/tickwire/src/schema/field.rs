//! The named parts of structs and enums.

use super::{Type, Value};

/// One field of a struct or of an enum's variant.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) former_names: Vec<String>,
    pub(super) owner_only: bool,
    pub(super) smooth: bool,
    pub(super) position: bool,
    pub(super) press: bool,
    pub(super) fade: bool,
    pub(super) tolerance: Option<f64>,
    pub(super) default: Option<Value>,
}

impl Field {
    /// A field that every client who sees the entity gets.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            former_names: Vec::new(),
            owner_only: false,
            smooth: false,
            position: false,
            press: false,
            fade: false,
            tolerance: None,
            default: None,
        }
    }

    /// Sends the field only to the entity's owner and to clients whom the game
    /// [allows](crate::World::allow). Others read it as zero or empty. In the game's input, it
    /// reaches only the server.
    #[must_use]
    pub fn owner_only(mut self) -> Self {
        self.owner_only = true;
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn private_if(self, is_private: bool) -> Self {
        if is_private { self.owner_only() } else { self }
    }

    /// Marks the floats in the field as continuous, so that a [view](crate::Client::view) blends them.
    /// Those in lists and maps, and in arrays of more than 64 numbers, are never blended.
    #[must_use]
    pub fn smooth(mut self) -> Self {
        self.smooth = true;
        self
    }

    /// Marks this vector of two or three numbers as the entity's place in the world, for
    /// [view distances](crate::World::set_view_distance) and for sending near things first. It is
    /// [smooth](Self::smooth) too.
    #[must_use]
    pub fn position(mut self) -> Self {
        self.position = true;
        self
    }

    /// Marks a field of the game's input as something that happens once when it is not zero, false or
    /// empty: a jump, a shot, a choice of weapon. It is neither lost when it is late, nor repeated.
    #[must_use]
    pub fn press(mut self) -> Self {
        self.press = true;
        self
    }

    /// Marks numbers of the game's input that a client lets go to zero while it guesses another player's
    /// input, over [`INPUT_FADE`](crate::limits::INPUT_FADE). Other fields are held.
    #[must_use]
    pub fn fade(mut self) -> Self {
        self.fade = true;
        self
    }

    /// Sets by how much each of the field's numbers may be mispredicted before a client rolls back. Without
    /// it, that is a sixteenth of the step for a client's own entities, and a step for those of others.
    #[must_use]
    pub fn with_tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = Some(tolerance);
        self
    }

    /// Adds a name that the field had in an older build.
    #[must_use]
    pub fn was(mut self, former_name: impl Into<String>) -> Self {
        self.former_names.push(former_name.into());
        self
    }

    /// Sets the value that it takes from a build that lacks it. Otherwise that is zero or empty.
    #[must_use]
    pub fn with_default(mut self, value: Value) -> Self {
        self.default = Some(value);
        self
    }

    /// See [`Field::with_default`].
    pub fn default_value(&self) -> Value {
        self.default.clone().unwrap_or_else(|| Value::zero(&self.ty))
    }

    /// Which of `owner_only`, `position`, `smooth`, `press` and `fade` it has.
    pub fn marks(&self) -> Vec<&'static str> {
        let marks = [
            (self.owner_only, "owner_only"),
            (self.position, "position"),
            (self.smooth, "smooth"),
            (self.press, "press"),
            (self.fade, "fade"),
        ];
        marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)).collect()
    }

    /// The field's name. Those of a tuple are `0`, `1` and so on.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// See [`Field::owner_only`].
    pub fn is_owner_only(&self) -> bool {
        self.owner_only
    }

    /// See [`Field::press`].
    pub fn is_press(&self) -> bool {
        self.press
    }
}

/// One variant of an enum.
#[derive(Debug, Clone, PartialEq)]
pub struct Variant {
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
    pub(super) former_names: Vec<String>,
    pub(super) is_fallback: bool,
    pub(super) or_else: Option<String>,
}

impl Variant {
    /// A variant that carries these fields.
    pub fn new(name: impl Into<String>, fields: impl IntoIterator<Item = Field>) -> Self {
        let (name, fields) = (name.into(), fields.into_iter().collect());
        Self { name, fields, former_names: Vec::new(), is_fallback: false, or_else: None }
    }

    /// Adds a name that the variant had in an older build.
    #[must_use]
    pub fn was(mut self, former_name: impl Into<String>) -> Self {
        self.former_names.push(former_name.into());
        self
    }

    /// Makes it stand for any variant that one build has and the other lacks.
    #[must_use]
    pub fn fallback(mut self) -> Self {
        self.is_fallback = true;
        self
    }

    /// Names the variant that stands for this one in a build that lacks it.
    #[must_use]
    pub fn or_else(mut self, variant: impl Into<String>) -> Self {
        self.or_else = Some(variant.into());
        self
    }

    /// See [`Variant::fallback`].
    pub fn is_fallback(&self) -> bool {
        self.is_fallback
    }

    /// The variant's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The variant's fields, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }
}
