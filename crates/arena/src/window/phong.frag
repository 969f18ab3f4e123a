varying vec3 place;
varying vec4 facing;
varying vec3 colour;

void main() {
    vec3 lit = PerPixel > 0.5 && facing.w < 0.5 ? phong(place, normalize(facing.xyz), colour) : colour;
    gl_FragColor = vec4(sqrt(lit), 1.0);
}
