attribute vec3 position;
attribute vec4 color0;
// The fourth part is 1 for what glows by itself.
attribute vec4 normal;

uniform mat4 Projection;

varying vec3 place;
varying vec4 facing;
varying vec3 colour;

void main() {
    vec3 paint = color0.rgb / 255.0;
    paint *= paint;
    place = position;
    facing = normal;
    colour = PerPixel > 0.5 || normal.w > 0.5 ? paint : phong(position, normal.xyz, paint);
    gl_Position = Projection * vec4(position, 1.0);
}
