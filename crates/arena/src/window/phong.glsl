// The Phong model, for both shaders: the vertex shader lights corners with it, and the fragment
// shader lights pixels.

uniform vec3 Eye;
uniform float Ambient;
uniform float PerPixel;
// A place and a radius, and a colour.
uniform vec4 LightPlaces[LIGHTS];
uniform vec4 LightColours[LIGHTS];

vec3 phong(vec3 place, vec3 normal, vec3 paint) {
    vec3 to_eye = normalize(Eye - place);
    vec3 sum = paint * Ambient * vec3(0.8, 0.9, 1.2);
    for (int index = 0; index < LIGHTS; index++) {
        vec3 to_light = LightPlaces[index].xyz - place;
        float range = length(to_light) / LightPlaces[index].w;
        vec3 light = LightColours[index].rgb / (1.0 + 8.0 * range * range);
        to_light = normalize(to_light);
        float diffuse = max(dot(normal, to_light), 0.0);
        float specular = pow(max(dot(reflect(-to_light, normal), to_eye), 0.0), 40.0);
        sum += light * (paint * diffuse + 0.5 * specular * step(0.001, diffuse));
    }
    return sum;
}
