//! The lights, and the shaders that apply them.

use anyhow::{Result, anyhow};
use macroquad::prelude::*;

/// The most that shine at once.
const LIGHTS: usize = 10;
pub const SWITCHES: [(KeyCode, &str); 6] = [
    (KeyCode::Key1, "ambient"),
    (KeyCode::Key2, "middle"),
    (KeyCode::Key3, "red base"),
    (KeyCode::Key4, "blue base"),
    (KeyCode::Key5, "rockets"),
    (KeyCode::Key6, "flashes"),
];

#[derive(Clone, Copy)]
pub struct Light {
    /// Its place among the [`SWITCHES`].
    pub switch: usize,
    pub place: Vec3,
    pub radius: f32,
    pub colour: Vec3,
}

const LAMPS: [Light; 3] = [
    Light { switch: 1, place: vec3(0.0, 5.5, 0.0), radius: 22.0, colour: vec3(2.0, 1.8, 1.5) },
    Light { switch: 2, place: vec3(-19.0, 3.6, 0.0), radius: 16.0, colour: vec3(3.0, 0.7, 0.45) },
    Light { switch: 3, place: vec3(19.0, 3.6, 0.0), radius: 16.0, colour: vec3(0.5, 1.1, 3.2) },
];

pub struct Lighting {
    material: Material,
    pub is_on: [bool; SWITCHES.len()],
    pub per_pixel: bool,
    /// The mission's say in the lamps' colour.
    pub tint: Vec3,
}

impl Lighting {
    pub fn new() -> Result<Self> {
        let head = format!("#version 100\nprecision highp float;\n#define LIGHTS {LIGHTS}\n");
        let [vertex, fragment] = [include_str!("phong.vert"), include_str!("phong.frag")]
            .map(|main| [&head, include_str!("phong.glsl"), main].concat());
        let uniforms = vec![
            UniformDesc::new("Eye", UniformType::Float3),
            UniformDesc::new("Ambient", UniformType::Float1),
            UniformDesc::new("PerPixel", UniformType::Float1),
            UniformDesc::new("LightPlaces", UniformType::Float4).array(LIGHTS),
            UniformDesc::new("LightColours", UniformType::Float4).array(LIGHTS),
        ];
        let pipeline_params = PipelineParams {
            depth_write: true,
            depth_test: Comparison::LessOrEqual,
            ..Default::default()
        };
        let source = ShaderSource::Glsl { vertex: &vertex, fragment: &fragment };
        let material = load_material(
            source,
            MaterialParams { uniforms, pipeline_params, ..Default::default() },
        );
        let material = material.map_err(|error| anyhow!("the shaders do not compile: {error}"))?;
        Ok(Self { material, is_on: [true; SWITCHES.len()], per_pixel: true, tint: Vec3::ONE })
    }

    /// The fixed lights that are on.
    pub fn lamps(&self) -> impl Iterator<Item = Light> {
        let lit = LAMPS.into_iter().filter(|lamp| self.is_on[lamp.switch]);
        lit.map(|lamp| Light { colour: lamp.colour * self.tint, ..lamp })
    }

    /// Lights what is drawn next, with the lamps and the nearest of the `moving` lights.
    pub fn apply(&self, eye: Vec3, mut moving: Vec<Light>) {
        moving.retain(|light| self.is_on[light.switch]);
        moving.sort_by(|a, b| a.place.distance(eye).total_cmp(&b.place.distance(eye)));
        let (mut places, mut colours) = ([Vec4::ONE; LIGHTS], [Vec4::ZERO; LIGHTS]);
        for (index, light) in self.lamps().chain(moving).take(LIGHTS).enumerate() {
            (places[index], colours[index]) =
                (light.place.extend(light.radius), light.colour.extend(0.0));
        }
        gl_use_material(&self.material);
        self.material.set_uniform("Eye", eye);
        self.material.set_uniform("Ambient", if self.is_on[0] { 0.07_f32 } else { 0.0 });
        self.material.set_uniform("PerPixel", f32::from(u8::from(self.per_pixel)));
        self.material.set_uniform_array("LightPlaces", &places[..]);
        self.material.set_uniform_array("LightColours", &colours[..]);
    }
}
