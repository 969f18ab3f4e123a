//! Taking, losing and capturing flags. Only the server does this.

use tickwire::Step;

use super::{Body, Flag, FlagNews, Player, Score, level};

const TOUCH: f32 = 1.4;

pub fn carry(tick: &mut Step<'_>) {
    let flags: Vec<_> = tick.query::<&Flag>().map(|(entity, flag)| (entity, *flag)).collect();
    for (entity, flag) in flags {
        let living = tick.query::<(&Body, &Player)>().filter(|(_, (_, player))| player.health > 0);
        let mut foes = living.filter(|(_, (_, player))| player.team != flag.team);
        let (carrier, news) = match flag.carrier {
            None => match foes.find(|(_, (body, _))| body.position.distance(flag.position) < TOUCH)
            {
                Some((thief, _)) => (Some(thief), FlagNews::Taken(flag.team)),
                None => continue,
            },
            Some(carrier) => match foes.find(|&(foe, _)| foe == carrier) {
                None => (None, FlagNews::Returned(flag.team)),
                Some((_, (body, player)))
                    if body.position.distance(level::base(player.team)) < TOUCH =>
                {
                    (None, FlagNews::Captured(flag.team))
                }
                Some(_) => continue,
            },
        };
        if let (FlagNews::Captured(team), Some(Score(captures))) = (news, tick.resource_mut()) {
            captures[usize::from(1 - team)] = captures[usize::from(1 - team)].saturating_add(1);
        }
        tick.get_mut::<Flag>(entity).into_iter().for_each(|flag| flag.carrier = carrier);
        tick.emit_to_all(news);
    }
}
